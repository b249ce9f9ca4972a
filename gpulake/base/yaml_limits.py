"""Limits on YAML, whose aliases can make a few lines stand for billions of values."""

from pathlib import Path

import yaml

from gpulake.base.text import decode_text

MOST_CHARACTERS = 4 << 20
_MOST_VALUES = 200_000
_MOST_DEPTH = 50


def read_bounded(file: Path) -> str:
    """Enough of it for `check_extent` to refuse, however large it is."""
    with file.open("rb") as opened:
        return decode_text(opened.read(4 * MOST_CHARACTERS + 4))


def check_extent(text: str) -> None:
    """Raises a YAML error past a limit. It reads events alone, so nothing is built."""
    if len(text) > MOST_CHARACTERS:
        raise yaml.MarkedYAMLError(problem=f"It is over {MOST_CHARACTERS >> 20} MiB. Check that this is the right file")
    total = 0
    sizes: dict[str | None, int] = {}  # of each finished collection, by its anchor
    opened: list[tuple[str | None, int]] = []  # each unfinished one's anchor, and the total when it began
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start + 1
        elif isinstance(event, yaml.AliasEvent):
            is_endless = event.anchor in dict(opened)  # It stands inside what it stands for.
            total += _MOST_VALUES if is_endless else sizes.get(event.anchor, 0)
        total += 1
        if total > _MOST_VALUES or len(opened) > _MOST_DEPTH:
            problem = (
                f"It has over {_MOST_VALUES:,} values, aliases included, or over {_MOST_DEPTH} levels. Simplify it"
            )
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]
