// Sorts, filters and folds the tables. Without it, every row is shown in its first order.
"use strict";

const alphabet = new Intl.Collator("en", { numeric: true });

// Numbers come before words, and an empty cell comes last whichever way a column is sorted.
function compareCells(first, second, direction) {
  const isEmpty = (cell) => Number("empty" in cell.dataset);
  const isNumber = (cell) => Number("number" in cell.dataset);
  if (isEmpty(first) || isEmpty(second)) return isEmpty(first) - isEmpty(second);
  if (isNumber(first) !== isNumber(second)) return isNumber(second) - isNumber(first);
  if (isNumber(first)) return direction * (first.dataset.number - second.dataset.number);
  return direction * alphabet.compare(first.textContent, second.textContent);
}

function wordsOf(row) {
  return [...row.querySelectorAll("td")].map((cell) => cell.textContent).join(" ").toLowerCase();
}

function setUp(box) {
  const table = box.querySelector("table");
  const headings = [...table.querySelectorAll("th")];
  const rows = [...table.tBodies];
  const words = new Map(rows.map((row) => [row, wordsOf(row)]));
  const filter = box.querySelector("input");
  const status = box.querySelector(".below span");
  const unfold = box.querySelector(".below button");
  const fold = Number(box.dataset.fold);
  let isFolded = true;

  function show() {
    const wanted = filter ? filter.value.toLowerCase().split(/\s+/).filter(Boolean) : [];
    const matching = rows.filter((row) => wanted.every((word) => words.get(row).includes(word)));
    const shown = new Set(isFolded ? matching.slice(0, fold) : matching);
    for (const row of rows) row.hidden = !shown.has(row);
    status.textContent = wanted.length ? `${matching.length} of ${rows.length} rows match.` : "";
    unfold.hidden = matching.length <= fold;
    unfold.textContent = isFolded ? `Show all ${matching.length} rows` : "Show fewer";
    // Words are broken only where the table would otherwise be too wide.
    table.classList.remove("tight");
    table.classList.toggle("tight", table.offsetWidth > table.parentElement.clientWidth);
  }

  function sortBy(heading, index) {
    const order = heading.getAttribute("aria-sort");
    const startsHigh = heading.classList.contains("number");
    const isDescending = order ? order === "ascending" : startsHigh;
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
    const cellOf = (row) => row.rows[0].cells[index];
    rows.sort((first, second) => compareCells(cellOf(first), cellOf(second), isDescending ? -1 : 1));
    for (const row of rows) table.append(row);
    show();
  }

  headings.forEach((heading, index) => heading.addEventListener("click", () => sortBy(heading, index)));
  unfold.addEventListener("click", () => {
    isFolded = !isFolded;
    show();
    if (isFolded) box.scrollIntoView({ block: "nearest" });
  });
  if (filter) {
    filter.hidden = false;
    filter.addEventListener("input", show);
  }
  show();
}

document.querySelectorAll(".table").forEach(setUp);
