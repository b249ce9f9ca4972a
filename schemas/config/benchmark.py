"""The configuration's keys for one benchmark."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, model_validator

from gpulake.schemas.choices import CUSTOM_READERS, ReaderName
from gpulake.schemas.config.launchers import Kubernetes, Slurm
from gpulake.schemas.fields import Duration, Model, Name, PositiveDuration, Text, Url, Value, duration_field
from gpulake.schemas.gpu.nvidia import NVML
from gpulake.schemas.records.measurements import Better
from gpulake.schemas.slo import Objective, check_objective
from gpulake.schemas.telemetry.workloads import NAME_PATTERNS, Selection, any_of
from gpulake.schemas.templates import Parameters, fill

SAMPLERS = ("prometheus", NVML, "host", "results")
MOST_RUNS = 10_000
LARGEST_RESULT_BYTES = 512 << 20


def _no_shell(command: Any) -> Any:
    if isinstance(command, str):
        raise ValueError(
            "A command is a list, such as [python, train.py], and runs without a shell. "
            'For a shell, write [sh, -c, "…"].'
        )
    return command


Command = Annotated[list[str], BeforeValidator(_no_shell), Field(min_length=1)]
Parameter = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]


class Server(Model):
    """A server to start before the command, and to stop after it."""

    command: Command = Field(description="Its program and arguments.")
    ready: Url | None = Field(None, description="An address that answers 2xx once it is ready.")
    timeout: PositiveDuration = duration_field("10m", "How long it may take to get ready.")
    per: Literal["run", "batch"] = Field("run", description="Start it afresh for each run, or once for all.")


class Target(Model):
    """The system under test, where that is something that already runs."""

    namespace: Text | None = Field(None, description="The workload's namespace.")
    workload: Text | None = Field(None, description="A Deployment, StatefulSet, DaemonSet, Job, CronJob or pod.")
    labels: dict[Text, str] = Field(
        {}, description="In place of `workload`, labels of its series in Prometheus or of its pods."
    )

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if bool(self.workload) == bool(self.labels) or (self.workload and not self.namespace):
            raise ValueError("A target is either a namespace and a workload, or labels.")
        return self

    def filled(self, values: Parameters) -> "Target":
        return self.model_copy(
            update={
                "namespace": fill(self.namespace, values) if self.namespace else None,
                "workload": fill(self.workload, values) if self.workload else None,
                "labels": {key: fill(text, values) for key, text in self.labels.items()},
            }
        )

    def by_name(self) -> Selection:
        """What can be told from the names alone."""
        if self.namespace and self.workload:
            return Selection(pods={self.namespace: f"{any_of([self.workload])}({'|'.join(NAME_PATTERNS)})?"})
        return Selection(labels=self.labels | ({"namespace": self.namespace} if self.namespace else {}))


class CustomFigure(Model):
    """One figure for the `json` or `regex` reader. Plain text stands for its `at`."""

    at: Text = Field(description="A dotted path such as `runs.0.speed`, or a pattern with one group.")
    unit: str | None = Field(None, description="Its unit in the file, such as `ms` or `MiB`; it is converted.")
    better: Better | None = Field(None, description="Which direction is an improvement.")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return {"at": data} if isinstance(data, str) else data


class Results(Model):
    """Where the benchmark tool leaves its own figures."""

    path: Text | None = Field(None, description="A file or a folder. By default `{{ output_dir }}`, then the log.")
    reader: ReaderName | None = Field(None, description="The format. By default it is detected from the content.")
    metrics: dict[Text, CustomFigure] = Field({}, description="The figures to read, for `json` and `regex`.")
    max_error_ratio: float = Field(0.01, ge=0, le=1, description="A run with more failed requests fails.")

    @model_validator(mode="after")
    def _figures_suit_the_reader(self) -> Self:
        if bool(self.metrics) != (self.reader in CUSTOM_READERS):
            raise ValueError("The readers json and regex need `metrics`, and no other takes them.")
        if self.reader != "regex":
            return self
        for name, figure in self.metrics.items():
            try:
                groups = re.compile(figure.at).groups
            except re.error as error:
                raise ValueError(f'The pattern of "{name}" is wrong: {error}. Correct it.') from None
            if groups != 1:
                raise ValueError(f'The pattern of "{name}" needs exactly one (group), around the number.')
        return self


class SearchRange(Model):
    """The values of a parameter among which to look for the highest that meets the `slo`."""

    lowest: float = Field(gt=0, allow_inf_nan=False, description="The lowest value to try.")
    highest: float = Field(gt=0, allow_inf_nan=False, description="The highest value to try.")
    step: float = Field(1, gt=0, allow_inf_nan=False, description="The distance from one value to the next.")

    @model_validator(mode="after")
    def _has_two_values(self) -> Self:
        if self.highest < self.lowest + self.step:
            raise ValueError("`highest` must be at least one `step` above `lowest`.")
        return self


class Benchmark(Model):
    """One benchmark. Its commands, addresses, `env` and `results.path` may use `{{ parameter }}`."""

    command: Command | None = Field(None, description="The program and its arguments. No shell is involved.")
    kubernetes: Kubernetes | None = Field(None, description="Run it as a Job, rather than on this machine.")
    slurm: Slurm | None = Field(None, description="Run it as a Slurm job.")
    params: dict[Parameter, Value] = Field({}, description="Parameters that every run has.")
    matrix: dict[Parameter, Annotated[list[Value], Field(min_length=1)]] = Field(
        {}, description="Parameters to sweep: every combination runs."
    )
    slo: list[Annotated[str, AfterValidator(check_objective)]] = Field(
        [], description="Limits that its figures must meet, such as `time_to_first_token_seconds.p99 < 200ms`."
    )
    search: dict[Parameter, SearchRange] = Field(
        {}, max_length=1, description="A parameter to search, for its highest value that meets the `slo`."
    )
    repeats: int = Field(1, ge=1, le=MOST_RUNS, description="How often the whole matrix runs.")
    timeout: PositiveDuration | None = Field(None, description="The longest that one command may take.")
    warmup: Duration = duration_field("0s", "The time left out at the start, unless the tool says when it measured.")
    folder: Path = Field(Path(), description="The working directory.")
    build: Command | None = Field(None, description="What `gpulake ab` runs first in each revision's `folder`.")
    env: dict[Text, str] = Field({}, description="More environment variables for the command and the server.")
    server: Server | None = Field(None, description="The server under test.")
    target: Target | None = Field(None, description="The system under test, if it runs elsewhere.")
    gpus: list[Text] | None = Field(
        None,
        description="Its GPUs, as `nvidia-smi` numbers or `GPU-…` and `MIG-…` UUIDs. By default, the visible ones.",
    )
    side_by_side: bool = Field(
        False, description="Whether it may share this machine with other such benchmarks, on other `gpus`."
    )
    interval: PositiveDuration = duration_field("1s", "The time between samples of NVML, the host and each `scrape`.")
    scrape: dict[Name, Url] = Field({}, description="`/metrics` addresses to read while it runs, by name.")
    profiles: list[Name] = Field([], description="What to ask Prometheus for the run's window.")
    results: Results | None = Field(None, description="How to read the tool's own figures.")
    keep_output: ByteSize = Field("64MiB", description="The most of `{{ output_dir }}` that lands with a run.")  # type: ignore[assignment]
    require: list[Name] = Field(
        [],
        description="Sources whose failure fails the command: `nvml`, `host`, `prometheus`, `results` or a scrape.",
    )
    tags: dict[Text, str] = Field({}, description="Stored with each run.")
    former_names: list[Name] | None = Field(
        None, description="Names that it had before, whose runs are its history. `[]` says that it is new."
    )
    nightly: bool = Field(True, description="Whether the `nightly` flow runs it.")
    pool: Name | None = Field(None, description="The Prefect work pool on which it runs, at night and from the UI.")

    @property
    def parameter_names(self) -> set[str]:
        return {*self.params, *self.matrix, *self.search}

    @property
    def largest_output_file(self) -> int:
        """One that is larger can neither be read as a result nor land, so a job's is not copied back."""
        return max(LARGEST_RESULT_BYTES, self.keep_output)

    @property
    def objectives(self) -> list[Objective]:
        return [Objective.parse(text) for text in self.slo]

    @model_validator(mode="before")
    @classmethod
    def _bare_slurm_key(cls, data: Any) -> Any:
        """`slurm:` with nothing below it asks for the cluster's defaults, and not for the login node."""
        is_bare = isinstance(data, dict) and data.get("slurm", {}) is None
        return data | {"slurm": {}} if is_bare else data

    @model_validator(mode="after")
    def _searches_for_something(self) -> Self:
        if self.search and not self.slo:
            raise ValueError('A `search` needs an `slo` to meet, such as ["request_latency_seconds.p99 < 2s"].')
        for name in self.search.keys() & {*self.params, *self.matrix}:
            raise ValueError(f'"{name}" is searched for. Remove it from `params` and `matrix`.')
        return self

    @model_validator(mode="after")
    def _runs_one_way(self) -> Self:
        has_manifest = bool(self.kubernetes and self.kubernetes.manifest)
        if has_manifest and self.command:
            raise ValueError("A manifest has its own command. Remove `command`, or use kubernetes.image.")
        if not has_manifest and not self.command:
            raise ValueError("A benchmark needs a `command`, such as [python, train.py].")
        if self.kubernetes and self.server:
            raise ValueError(
                "A `server` starts on this machine, not in Kubernetes. Name it as a `target`, or make it a sidecar "
                "in a manifest."
            )
        if self.side_by_side and (self.kubernetes or self.slurm or not self.gpus):
            raise ValueError("`side_by_side` is for a benchmark on this machine that names its `gpus`.")
        return self

    @model_validator(mode="after")
    def _suits_slurm(self) -> Self:
        if not self.slurm:
            return self
        if self.kubernetes:
            raise ValueError("A benchmark runs in one place. Remove `kubernetes` or `slurm`.")
        if self.gpus is not None:
            raise ValueError("Slurm chooses a job's GPUs. Remove `gpus`, and ask for them in slurm.gres.")
        if self.server and self.server.per == "batch":
            raise ValueError("Each run is a Slurm job with a server of its own. Use server.per: run.")
        return self
