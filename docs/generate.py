"""Writes the reference pages from the schemas and the command line. `make docs` runs it; a test checks it."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, get_args, get_origin

import click
import yaml
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from gpulake.cli import COMMANDS
from gpulake.schemas.config.settings import Config
from gpulake.schemas.gpu.nvidia.alerts import stall_rules
from gpulake.schemas.tables import TABLES
from gpulake.schemas.telemetry.catalogue import built_in_entries
from gpulake.schemas.telemetry.profiles import built_in_profiles
from gpulake.tasks.lake.sql_text import SQL_TYPES
from gpulake.tasks.lake.views import VIEWS

MARK = "<!-- `make docs` writes everything below this line. -->"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def codes(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def commands() -> Iterator[str]:
    for command in COMMANDS:
        context = click.Context(command, info_name=command.name)
        usage = " ".join(command.collect_usage_pieces(context)[1:])
        rows = [
            record
            for option in command.params
            if isinstance(option, click.Option) and (record := option.get_help_record(context))
        ]
        own = [
            (f"`{flag}`", text.replace(" [required]", "Required.").replace("  [x>=1]", ""))
            for flag, text in rows
            if not flag.startswith(("--config", "--lake"))
        ]
        text = "\n\n".join(" ".join(part.split()) for part in command.help.split("\n\n"))
        yield (
            f"## `gpulake {command.name} {usage}".strip()
            + f"`\n\n{text}\n"
            + (f"\n{table(['Option', 'Meaning'], own)}" if own else "")
        )


def configuration(model: type[BaseModel] = Config, path: str = "") -> Iterator[str]:
    def default(field: FieldInfo) -> str:
        if field.is_required():
            return "required"
        is_blank = field.default in (None, [], {}, (), math.inf, -math.inf) or isinstance(field.default, BaseModel)
        return "" if is_blank else f"`{json.dumps(field.default, default=str).strip(chr(34))}`"

    def meaning(field: FieldInfo) -> str:
        kinds = (field.annotation, *get_args(field.annotation))
        choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
        return field.description + (f" One of {codes(choices)}." if choices else "")

    rows = [(f"`{name}`", default(field), meaning(field)) for name, field in model.model_fields.items()]
    title = f"`{path}`" if path else "Top level"
    yield f"## {title}\n\n{model.__doc__}\n\n{table(['Key', 'Default', 'Meaning'], rows)}"
    for name, field in model.model_fields.items():
        for inner in models_in(field.annotation):
            key = f"{name}.NAME" if get_origin(field.annotation) is dict else name
            yield from configuration(inner, f"{path}.{key}".lstrip("."))


def models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from models_in(inner)


def tables() -> Iterator[str]:
    for one in TABLES.values():
        rows = [
            (
                f"`{c.name}`",
                SQL_TYPES[c.type].lower() + ("?" if c.nullable else ""),
                c.doc + (f" One of {codes(c.choices)}." if c.choices else ""),
            )
            for c in one.columns
        ]
        partitions = codes(column.name for column in one.partitions)
        yield f"## `{one.name}`\n\n{one.doc} Partitions: {partitions}.\n\n{table(['Column', 'Type', 'Meaning'], rows)}"
    yield "## Views\n\n" + table(["View", "Holds"], [(f"`{name}`", view.doc) for name, view in VIEWS.items()])


def catalogue() -> Iterator[str]:
    rows = [(f"`{name}`", one.about, one.narrow, codes(one.queries)) for name, one in built_in_profiles().items()]
    yield "## Built-in profiles\n\n" + table(["Profile", "Covers", "Narrowed by", "Queries"], rows)
    sources = defaultdict(list)
    for name, metric in built_in_entries().items():
        sources[metric.signal, metric.kind] += [name, *metric.aliases]
    rows = [(f"`{signal}`", kind, codes(names)) for (signal, kind), names in sorted(sources.items())]
    yield "## Signals\n\n" + table(["Signal", "Kind", "Metrics"], rows)


class WithBlocks(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def pages() -> Iterator[tuple[Path, str]]:
    """Each page's path and its text as it should be."""
    for sections in (commands, configuration, tables, catalogue):
        path = Path(__file__).with_name(f"{sections.__name__}.md")
        yield path, f"{path.read_text().partition(MARK)[0]}{MARK}\n\n" + "\n".join(sections())
    rules = yaml.dump(stall_rules(), Dumper=WithBlocks, sort_keys=False, width=math.inf)
    yield Path(__file__).parents[1] / "examples/slurm/alerts.yaml", f"# `make docs` writes this file.\n{rules}"


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text)
