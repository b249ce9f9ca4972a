// Sorts, filters, folds and fits the tables, and opens the row that a link leads to. Without it, every row is shown.
"use strict";

const TABLE_WIDTH_ON_PAPER = 1145;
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
  const parts = [...row.rows[0].cells, ...row.querySelectorAll(".why")];
  return parts.map((part) => part.textContent).join(" ").toLowerCase();
}

function fit(table, width = table.parentElement.clientWidth) {
  table.classList.remove("cards");
  table.style.width = "min-content";
  table.classList.toggle("cards", table.offsetWidth > width);
  table.style.width = "";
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
    status.textContent = shown.size < rows.length ? `${shown.size} of ${rows.length} rows are shown.` : "";
    unfold.hidden = matching.length <= fold;
    unfold.textContent = isFolded ? `Show all ${matching.length} rows` : "Show fewer";
    fit(table);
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
  box.addEventListener("reveal", () => {
    isFolded = false;
    if (filter) filter.value = "";
    show();
  });
  show();
}

// On a phone, both cards must begin on the first screen.
function foldCard(card) {
  const more = card.querySelector(".more");
  const others = [...card.querySelectorAll("li")].slice(innerWidth < 900 ? 3 : 7);
  for (const line of others) line.hidden = true;
  more.hidden = !others.length;
  more.textContent = `Show ${others.length} more`;
  more.addEventListener("click", () => {
    for (const line of others) line.hidden = false;
    more.hidden = true;
  });
}

function offerToCopy(button) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.closest("figure").querySelector("pre").textContent);
    button.textContent = "Copied";
  });
}

function openTarget() {
  const row = document.getElementById(location.hash.slice(1));
  if (!row?.matches("tbody")) return;
  if (row.hidden) row.closest(".table").dispatchEvent(new Event("reveal"));
  row.querySelector("details")?.setAttribute("open", "");
  row.scrollIntoView();
}

const fitAll = (width) => document.querySelectorAll("table").forEach((table) => fit(table, width));

document.querySelectorAll(".table").forEach(setUp);
document.querySelectorAll(".card").forEach(foldCard);
document.querySelectorAll(".copy").forEach(offerToCopy);
addEventListener("hashchange", openTarget);
addEventListener("resize", () => fitAll());
addEventListener("beforeprint", () => fitAll(TABLE_WIDTH_ON_PAPER));
addEventListener("afterprint", () => fitAll());
openTarget();
