"""The configuration's keys. docs/configuration.md is generated from these descriptions."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from gpulake.schemas.catalogue import Metric
from gpulake.schemas.errors import UsageError, suggest
from gpulake.schemas.fields import Duration, Model, Name, PositiveDuration, Text, Url, Value, duration_field
from gpulake.schemas.profiles import Profile, built_in_profiles
from gpulake.schemas.run import Better
from gpulake.schemas.templates import Parameters, fill
from gpulake.schemas.workloads import NAME_PATTERNS, Selection, any_of

SAMPLERS = ("prometheus", "nvml", "host", "results")
MOST_RUNS = 10_000


def _no_shell(command: Any) -> Any:
    if isinstance(command, str):
        raise ValueError(
            "A command is a list, such as [python, train.py], and runs without a shell. "
            'For a shell, write [sh, -c, "…"].'
        )
    return command


def _lake_url(url: str) -> str:
    scheme, separator, rest = url.partition("://")
    if separator and (scheme not in ("s3", "file") or not rest.strip("/")):
        raise ValueError("A lake is a folder, or s3://BUCKET/PREFIX.")
    if scheme == "s3" and "@" in rest.partition("/")[0]:
        raise ValueError("Put S3 credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in the address.")
    return url


Command = Annotated[list[str], BeforeValidator(_no_shell), Field(min_length=1)]
ReaderName = Literal[
    "aiperf",
    "vllm",
    "sglang",
    "guidellm",
    "hyperfine",
    "pytest-benchmark",
    "google-benchmark",
    "nccl-tests",
    "json",
    "regex",
]
CUSTOM_READERS = ("json", "regex")
Parameter = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]


class SigV4(Model):
    """AWS request signing, for Amazon Managed Service for Prometheus, with the usual AWS credentials."""

    region: Text = Field(description="The workspace's region.")
    service: Text = Field("aps", description="The service name to sign for.")


class Prometheus(Model):
    """The server to ask: Prometheus, or anything with its query API."""

    url: Url = Field(description="Its address, with any path prefix.")
    token: SecretStr | None = Field(None, description="A bearer token.")
    token_file: Path | None = Field(None, description="A file with the token, read again for each request.")
    username: str | None = Field(None, description="For basic authentication.")
    password: SecretStr | None = Field(None, description="For basic authentication.")
    sigv4: SigV4 | None = Field(None, description="Sign requests for AWS.")
    headers: dict[str, SecretStr] = Field({}, description="Sent with each request, such as `X-Scope-OrgID`.")
    ca_file: Path | None = Field(None, description="A private certificate authority to trust.")
    cert_file: Path | None = Field(None, description="A client certificate.")
    key_file: Path | None = Field(None, description="Its key, if that is a file of its own.")
    replica_label: str | None = Field(None, description="The label that tells replicas apart; it is dropped.")
    concurrency: int = Field(3, ge=1, le=64, description="The most requests in flight at once.")
    timeout: PositiveDuration = duration_field("2m", "For one request. One that runs out is split.")
    retries: int = Field(4, ge=0, le=20, description="Further tries after a passing failure, with backoff.")
    compression: bool | None = Field(
        None,
        description="Ask for gzip. By default it is off for a server on loopback, where it only costs time.",
    )
    wait: Duration = duration_field("90s", "How long after a run's end to wait for its samples to arrive.")
    margin: PositiveDuration = duration_field(
        "2m",
        "How far beyond a window to look for a neighbouring sample. Keep it above the scrape interval.",
    )

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        ways = [key for key in ("token", "token_file", "username", "sigv4") if getattr(self, key) is not None]
        if len(ways) > 1:
            raise ValueError(f"{' and '.join(ways)} are different ways to sign in. Keep one.")
        if self.password is not None and self.username is None:
            raise ValueError("A password needs a username.")
        if self.key_file and not self.cert_file:
            raise ValueError("A key_file needs a cert_file.")
        return self


class Collect(Model):
    """The export of a fleet's telemetry."""

    profiles: list[Name] = Field([], description="The profiles to collect.")
    horizon: PositiveDuration = duration_field("7d", "How far back to look for missing hours.")
    settle: Duration = duration_field("5m", "How long an hour must be over, by the server's clock.")
    give_up_after: Duration = duration_field("3d", "The age at which a failing hour commits as `partial`.")
    dask: Text | None = Field(None, description="`local`, or a Dask scheduler's address, to spread hours over.")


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
        {}, description="Or labels: of its series in Prometheus, or of its pods in Kubernetes."
    )

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if bool(self.workload) == bool(self.labels) or (self.workload and not self.namespace):
            raise ValueError("A target is either a namespace and a workload, or labels.")
        return self

    def filled(self, values: Parameters) -> "Target":
        names = {key: fill(text, values) for key in ("namespace", "workload") if (text := getattr(self, key))}
        return self.model_copy(
            update=names | {"labels": {key: fill(text, values) for key, text in self.labels.items()}}
        )

    def by_name(self) -> Selection:
        """What can be told from the names alone."""
        if self.namespace and self.workload:
            return Selection(pods={self.namespace: f"{any_of([self.workload])}({'|'.join(NAME_PATTERNS)})?"})
        return Selection(labels=self.labels | ({"namespace": self.namespace} if self.namespace else {}))


class Figure(Model):
    """One figure for the `json` or `regex` reader. Plain text stands for its `at`."""

    at: Text = Field(description="A dotted path such as `runs.0.speed`, or a pattern with one group.")
    unit: str | None = Field(None, description="Its unit in the file, such as `ms` or `MiB`; it is converted.")
    better: Better | None = Field(None, description="The good direction.")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return {"at": data} if isinstance(data, str) else data


class Results(Model):
    """Where the benchmark tool leaves its own figures."""

    path: Text | None = Field(None, description="A file or a folder. By default `{{ output_dir }}`, then the log.")
    reader: ReaderName | None = Field(None, description="The format. By default it is detected from the content.")
    metrics: dict[Text, Figure] = Field({}, description="The figures to read, for `json` and `regex`.")
    max_error_ratio: float = Field(0.01, ge=0, le=1, description="A run with more failed requests fails.")

    @model_validator(mode="after")
    def _figures_suit_the_reader(self) -> Self:
        if bool(self.metrics) != (self.reader in CUSTOM_READERS):
            raise ValueError("The readers json and regex need `metrics`, and no other takes them.")
        for name, figure in self.metrics.items() if self.reader == "regex" else ():
            try:
                groups = re.compile(figure.at).groups
            except re.error as error:
                raise ValueError(f'The pattern of "{name}" is wrong: {error}. Correct it.') from None
            if groups != 1:
                raise ValueError(f'The pattern of "{name}" needs exactly one (group), around the number.')
        return self


class Benchmark(Model):
    """One benchmark. Its commands, addresses, `env` and `results.path` may use `{{ parameter }}`."""

    command: Command = Field(description="The program and its arguments. No shell is involved.")
    params: dict[Parameter, Value] = Field({}, description="Parameters that every run has.")
    matrix: dict[Parameter, Annotated[list[Value], Field(min_length=1)]] = Field(
        {}, description="Parameters to sweep: every combination runs."
    )
    repeats: int = Field(1, ge=1, le=MOST_RUNS, description="How often the whole matrix runs.")
    timeout: PositiveDuration | None = Field(None, description="The longest that one command may take.")
    warmup: Duration = duration_field("0s", "Left out of the measured phase, if the tool reports none.")
    folder: Path = Field(Path(), description="The working directory.")
    env: dict[Text, str] = Field({}, description="More environment variables for the command and the server.")
    server: Server | None = Field(None, description="The server under test.")
    target: Target | None = Field(None, description="Or a system under test that runs elsewhere.")
    gpus: list[Text] | None = Field(
        None,
        description="Its GPUs, as `nvidia-smi` numbers or `GPU-…` and `MIG-…` UUIDs. By default, the visible ones.",
    )
    interval: PositiveDuration = duration_field("1s", "Between ticks of the live samplers.")
    scrape: dict[Name, Url] = Field({}, description="`/metrics` addresses to read while it runs, by name.")
    profiles: list[Name] = Field([], description="What to ask Prometheus for the run's window.")
    results: Results | None = Field(None, description="How to read the tool's own figures.")
    require: list[Name] = Field(
        [],
        description="Sources whose failure fails the command: `nvml`, `host`, `prometheus`, `results` or a scrape.",
    )
    tags: dict[Text, str] = Field({}, description="Stored with each run.")


class Config(Model):
    """The file `gpulake.yaml`."""

    lake: Annotated[Text, AfterValidator(_lake_url)] = Field(
        "lake", description="A folder, or `s3://BUCKET/PREFIX` with the usual AWS variables."
    )
    spool: Path | None = Field(
        None, description="Where data waits until it has landed. By default `$XDG_STATE_HOME/gpulake/spool`."
    )
    cluster: Name = Field("default", description="The name under which runs and fleet hours are stored.")
    prometheus: Prometheus | None = Field(None, description="The server to ask.")
    profiles: dict[Name, Profile] = Field({}, description="Your profiles. One may replace a built-in one.")
    metrics: dict[Text, Metric] = Field({}, description="Your entries in the metric catalogue, by metric name.")
    owner_labels: list[Text] = Field(
        [], description="Pod or namespace labels, such as `team`, to offer as columns of `workload_usage`."
    )
    collect: Collect = Field(Collect(), description="The fleet export.")
    benchmarks: dict[Name, Benchmark] = Field({}, description="The benchmarks, by name.")

    @property
    def all_profiles(self) -> dict[str, Profile]:
        return built_in_profiles() | self.profiles

    def profile(self, name: str) -> Profile:
        if name not in self.all_profiles:
            raise UsageError(f'There is no profile "{name}". {suggest(name, self.all_profiles)}')
        return self.all_profiles[name]

    def benchmark(self, name: str) -> Benchmark:
        if name not in self.benchmarks:
            raise UsageError(f'There is no benchmark "{name}". {suggest(name, self.benchmarks)}')
        return self.benchmarks[name]

    def need_prometheus(self) -> Prometheus:
        if self.prometheus is None:
            raise UsageError(
                "Profiles need a Prometheus to ask. Give --prometheus URL, or set prometheus.url in gpulake.yaml."
            )
        return self.prometheus
