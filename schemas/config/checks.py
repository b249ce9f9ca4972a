"""Checks across the configuration's keys, and plain words for what pydantic finds within them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from gpulake.base.errors import suggest
from gpulake.schemas.config.benchmark import SAMPLERS, Benchmark
from gpulake.schemas.config.settings import Config
from gpulake.schemas.gpu.nvidia import NVML
from gpulake.schemas.templates import PLACEHOLDER, Parameters

KeyPath = tuple[str | int, ...]

RUN_VALUES = ("output_dir", "run_id", "repeat_index")
"""What a template may use besides the run's parameters."""
POD_VALUES = ("node", "host_ip", "pod_ip")
"""What a Job's `scrape` may use as well."""

_EXPECTED = {
    "missing": "This key is required. Add it.",
    "model_type": "Expected keys and values below this one.",
    "dict_type": "Expected keys and values below this one.",
    "list_type": "Expected a list, such as [a, b].",
    "tuple_type": "Expected a list, such as [a, b].",
    "string_type": 'Expected text. Put quotes around it if it is empty, is "null" or starts with { or [.',
    "byte_size": "Expected a size, such as 500MiB or 4GiB.",
    "byte_size_unit": "Expected a size, such as 500MiB or 4GiB.",
    "too_short": "This cannot be empty.",
    "too_long": "This takes only one entry. Put the others in `matrix`.",
    "string_too_short": "This cannot be empty.",
    "string_pattern_mismatch": "Use letters, digits and underscores, starting with a letter.",
}


@dataclass(frozen=True)
class Problem:
    path: KeyPath
    message: str


def trial_values(params: Parameters) -> Parameters:
    """For filling a benchmark's templates before it has a run."""
    return {**params, **dict.fromkeys(RUN_VALUES, 0)}


def explain(error: ValidationError, model: type[BaseModel]) -> Iterator[Problem]:
    """Values are never repeated from the input here, since they may be secrets."""
    problems = error.errors(include_url=False)
    misspelt = {problem["loc"][:-1] for problem in problems if problem["type"] == "extra_forbidden"}
    for problem in problems:
        path, kind = tuple(part for part in problem["loc"] if part != "[key]"), problem["type"]
        if kind == "extra_forbidden":
            yield Problem(path, f"Unknown key. {suggest(str(path[-1]), _keys_at(model, path[:-1]))}")
        elif kind == "literal_error":
            choices = problem["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            yield Problem(path, f"Unknown value. {suggest(str(problem['input']), choices)}")
        elif kind == "value_error":
            yield Problem(path, str(problem["ctx"]["error"]))
        elif kind != "missing" or path[:-1] not in misspelt:
            general = problem["msg"].partition(", unable")[0].replace("Input should", "This should")
            yield Problem(path, _EXPECTED.get(kind, f"{general}."))


def cross_check(config: Config) -> Iterator[Problem]:
    lists: dict[KeyPath, list[str]] = {("collect", "profiles"): config.collect.profiles}
    lists |= {("benchmarks", name, "profiles"): benchmark.profiles for name, benchmark in config.benchmarks.items()}
    for path, names in lists.items():
        for index, name in enumerate(names):
            if name not in config.all_profiles:
                yield Problem((*path, index), f'There is no profile "{name}". {suggest(name, config.all_profiles)}')
    for name, benchmark in config.benchmarks.items():
        for index, former in enumerate(benchmark.former_names or ()):
            if former in config.benchmarks:
                path = ("benchmarks", name, "former_names", index)
                yield Problem(path, f'"{former}" is still a benchmark. Remove it there, or from this list.')
        for problem in _check_benchmark(benchmark):
            yield Problem(("benchmarks", name, *problem.path), problem.message)


def templates_of(benchmark: Benchmark) -> dict[KeyPath, str]:
    texts: dict[KeyPath, str] = {("command", index): text for index, text in enumerate(benchmark.command or ())}
    texts |= {("env", name): text for name, text in benchmark.env.items()}
    texts |= {("scrape", name): text for name, text in benchmark.scrape.items()}
    if benchmark.server:
        texts |= {("server", "command", index): text for index, text in enumerate(benchmark.server.command)}
        texts["server", "ready"] = benchmark.server.ready or ""
    if job := benchmark.kubernetes:
        texts |= {("kubernetes", "resources", name): f"{name} {text}" for name, text in job.resources.items()}
        texts["kubernetes", "image"] = job.image or ""
    if slurm := benchmark.slurm:
        texts |= {
            ("slurm", key): getattr(slurm, key) or "" for key in ("partition", "account", "gres", "nodes", "time")
        }
        texts |= {("slurm", "options", index): text for index, text in enumerate(slurm.options)}
    if benchmark.results:
        texts["results", "path"] = benchmark.results.path or ""
    if benchmark.target:
        texts |= {("target", "labels", name): text for name, text in benchmark.target.labels.items()}
        texts |= {("target", key): getattr(benchmark.target, key) or "" for key in ("namespace", "workload")}
    return texts


def _check_benchmark(benchmark: Benchmark) -> Iterator[Problem]:
    known = {*benchmark.parameter_names, *RUN_VALUES}
    varying = {*RUN_VALUES, *benchmark.search, *(name for name, values in benchmark.matrix.items() if len(values) > 1)}
    shared_server = benchmark.server and benchmark.server.per == "batch"
    for path, text in templates_of(benchmark).items():
        for name in PLACEHOLDER.findall(text):
            if name not in known and not (benchmark.kubernetes and path[0] == "scrape" and name in POD_VALUES):
                yield Problem(path, f"{{{{ {name} }}}} is not in params or matrix. {suggest(name, known)}")
            elif shared_server and path[0] in ("server", "env") and name in varying:
                yield Problem(path, f"{{{{ {name} }}}} differs by run, but the server starts once. Use per: run.")
    for section in ("params", "matrix", "search"):
        for name in set(getattr(benchmark, section)) & set(RUN_VALUES):
            yield Problem((section, name), "gpulake sets this name itself. Choose another.")
    for name in set(benchmark.scrape) & set(SAMPLERS):
        yield Problem(("scrape", name), "This is the name of another source. Choose another.")
    results_path = benchmark.results.path if benchmark.results else None
    if benchmark.kubernetes and results_path and not re.match(r"\{\{\s*output_dir\s*\}\}", results_path):
        yield Problem(("results", "path"), "Only a Job's {{ output_dir }} is copied back. Start the path with that.")
    sources = set(benchmark.scrape)
    if not benchmark.kubernetes:
        sources |= {NVML, "host"}
    if benchmark.profiles:
        sources.add("prometheus")
    if benchmark.results:
        sources.add("results")
    for index, name in enumerate(benchmark.require):
        if name not in sources:
            yield Problem(("require", index), f'This benchmark has no source "{name}". {suggest(name, sources)}')


def _keys_at(annotation: Any, path: KeyPath) -> list[str]:
    """The keys that are valid at a place in a model."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        return _keys_at(fields[str(path[0])].annotation, path[1:]) if path else list(fields)
    if get_origin(annotation) in (dict, list):
        return _keys_at(get_args(annotation)[-1], path[1:])
    return [key for inner in get_args(annotation) for key in _keys_at(inner, path)]
