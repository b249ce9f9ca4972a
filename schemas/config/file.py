"""Reading gpulake.yaml, and saying on which line it is wrong."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel, ValidationError

from gpulake.base.errors import UnsetVariableError, UsageError
from gpulake.base.yaml_limits import check_extent, read_bounded
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.config.checks import KeyPath, Problem, cross_check, explain
from gpulake.schemas.config.settings import Config, Origin
from gpulake.schemas.fields import check_name
from gpulake.schemas.templates import expand_variables

DEFAULT_FILE = Path("gpulake.yaml")
_SECRET_KEYS = ("prometheus", "notify")
_CONNECTION_KEYS = ("lake", "spool", "cache", "cluster", "collect", *_SECRET_KEYS)
_PROMETHEUS_FILES = ("token_file", "ca_file", "cert_file", "key_file")


class _Loader(yaml.SafeLoader):
    """Keeps scalars as written, for the models to type. YAML itself reads 1.10 as 1.1, and `no` as false."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                problem = 'Put quotes around text that starts with {, as in "{{ name }}"'
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            if key.value in seen:
                problem = f'The key "{key.value}" appears twice. Keep one'
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


class ConfigSource(BaseModel):
    """A configuration as it was written, with its variables unexpanded. This is what travels to a worker."""

    name: str = ""
    text: str = ""
    folder: Path
    lake: str | None = None
    prometheus: str | None = None
    """The two flags, which overrule the text."""
    files: dict[Path, str] = {}
    """The manifests that it names."""

    @classmethod
    def read(cls, file: Path | None, lake: str | None = None, prometheus: str | None = None) -> Self:
        file = file or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
        try:
            text = read_bounded(file) if file else ""
        except OSError as error:
            raise UsageError(f"Cannot read {file}: {error.strerror}. `gpulake init` writes a starter file.") from None
        folder = file.absolute().parent if file else Path.cwd()
        return cls(name=str(file or ""), text=text, folder=folder, lake=lake, prometheus=prometheus)

    def load(self, *, lake_only: bool = False) -> Config:
        """The checked configuration. Paths in the file count from the file's folder.

        With `lake_only`, the sections that hold secrets are left out, so that reading the lake needs none of them.
        """
        return _load(self, lambda key: not (lake_only and key in _SECRET_KEYS))

    def section(self, *keys: str) -> Config:
        """Some top-level keys alone, for use before the variables of the others are set."""
        return _load(self, keys.__contains__, is_whole=False)

    def written(self) -> dict[str, Any]:
        return _parse(self)[0]


def load_config(
    file: Path | None = None, *, lake: str | None = None, prometheus: str | None = None, lake_only: bool = False
) -> Config:
    return ConfigSource.read(file, lake, prometheus).load(lake_only=lake_only)


def config_from_flags(lake: str | None, prometheus: str | None) -> Config:
    """The same, whatever file there may be."""
    return ConfigSource(folder=Path.cwd(), lake=lake, prometheus=prometheus).load()


def with_benchmark(config: Config, name: str, settings: dict[str, Any], *, anew: bool = False) -> Config:
    """The configuration with some of a benchmark's keys changed, or with a new benchmark."""
    try:
        base = {} if anew else config.benchmark(name).model_dump(exclude_none=True)
        changed = Benchmark.model_validate({"folder": Path.cwd()} | base | settings)
        config = config.model_copy(update={"benchmarks": config.benchmarks | {check_name(name): changed}})
        problems = [Problem(problem.path[2:], problem.message) for problem in cross_check(config)]
    except ValidationError as error:
        problems = list(explain(error, Benchmark))
    except ValueError as error:
        raise UsageError(str(error)) from None
    if problems:
        raise UsageError("\n".join(f"{problem.path[0]}: {problem.message}" for problem in problems))
    return config if anew else config.with_origin(Origin(config.origin.file, settings))


def _load(source: ConfigSource, is_wanted: Callable[[str], bool], is_whole: bool = True) -> Config:
    file, lake, prometheus = source.name, source.lake, source.prometheus
    data, root = _parse(source)
    data = {key: value for key, value in data.items() if value is not None and is_wanted(key)}
    flags: dict[KeyPath, str] = {}
    if lake is not None:
        data["lake"] = lake
        flags[("lake",)] = "--lake"
    if prometheus is not None and isinstance(data.setdefault("prometheus", {}), dict):
        data["prometheus"]["url"] = prometheus
        flags["prometheus", "url"] = "--prometheus"

    def refuse(problems: Iterable[Problem], kind: type[UsageError] = UsageError) -> None:
        lines = [
            f"{flags[problem.path]}: {problem.message}"
            if problem.path in flags
            else f"{file}, line {_line(root, problem.path)}: {'.'.join(map(str, problem.path))}: {problem.message}"
            for problem in problems
        ]
        if lines:
            raise kind("\n".join(dict.fromkeys(lines)))

    unset: list[Problem] = []
    data |= {key: _expand(data[key], (key,), unset) for key in _CONNECTION_KEYS if key in data}
    refuse(unset, UnsetVariableError)
    try:
        config = Config.model_validate(data)
    except ValidationError as error:
        refuse(explain(error, Config))
        raise
    if is_whole:
        refuse(cross_check(config))
    config.carry(source.files)
    config = config.with_origin(Origin((source.folder / Path(file).name).resolve() if file else None))
    return _anchored(config, source.folder, lake_from=source.folder if "lake" in data and lake is None else Path.cwd())


def lake_address(url: str, folder: Path) -> str:
    """The one spelling of a lake's address: an absolute path, or an S3 URL."""
    if url.startswith("s3://"):
        return url.rstrip("/")
    return os.path.normpath(folder / os.path.expanduser(url.removeprefix("file://")))


def _parse(source: ConfigSource) -> tuple[dict[str, Any], yaml.Node | None]:
    file, text = source.name, source.text
    try:
        check_extent(text)
        root, data = yaml.compose(text, _Loader), yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = mark.line + 1 if mark else 1
        hint = ""
        if "\xa0" in text:
            hint = " The file has no-break spaces; retype them."
        elif mark and text[mark.index : mark.index + 1] == "\t":
            hint = " Indent with spaces."
        raise UsageError(f"{file}, line {line}: This is not valid YAML. {error.problem}.{hint}") from None
    except (yaml.YAMLError, RecursionError):
        raise UsageError(f"{file} is not a YAML text file. `gpulake init` writes a starter file.") from None
    if not isinstance(data, dict | None):
        raise UsageError(f"{file}, line 1: Expected keys such as `lake:` and `benchmarks:`.")
    return data or {}, root


def _line(node: yaml.Node | None, path: KeyPath) -> int:
    """The line of the deepest part of `path` that the file has."""
    line = 0
    for part in path:
        if isinstance(node, yaml.MappingNode):
            key, node = next(((k, v) for k, v in node.value if k.value == part), (None, None))
            line = key.start_mark.line if key else line
        elif isinstance(node, yaml.SequenceNode) and isinstance(part, int):
            node = node.value[part]
            line = node.start_mark.line if node else line
    return line + 1


def _expand(value: Any, path: KeyPath, unset: list[Problem]) -> Any:
    if isinstance(value, dict):
        return {key: _expand(inner, (*path, key), unset) for key, inner in value.items()}
    try:
        return expand_variables(value) if isinstance(value, str) else value
    except UsageError as error:
        unset.append(Problem(path, str(error)))
        return value


def _anchored(config: Config, folder: Path, lake_from: Path) -> Config:
    def full(path: Path | None) -> Path | None:
        return folder / os.path.expanduser(path) if path else None

    def anchored(benchmark: Benchmark) -> Benchmark:
        job = benchmark.kubernetes
        if job:
            job = job.model_copy(update={"manifest": full(job.manifest)})
        slurm = benchmark.slurm
        if slurm:
            slurm = slurm.model_copy(update={"shared_folder": full(slurm.shared_folder)})
        return benchmark.model_copy(update={"folder": full(benchmark.folder), "kubernetes": job, "slurm": slurm})

    changes: dict[str, Any] = {
        "lake": lake_address(config.lake, lake_from),
        "spool": full(config.spool),
        "cache": config.cache.model_copy(update={"folder": full(config.cache.folder)}),
        "benchmarks": {name: anchored(benchmark) for name, benchmark in config.benchmarks.items()},
    }
    if server := config.prometheus:
        changes["prometheus"] = server.model_copy(update={key: full(getattr(server, key)) for key in _PROMETHEUS_FILES})
    return config.model_copy(update=changes)
