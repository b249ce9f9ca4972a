"""The configuration's keys. docs/configuration.md is generated from these descriptions."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Self

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, ByteSize, Field, PrivateAttr, SecretStr, field_validator, model_validator

from gpulake.base.errors import UsageError, is_from_form, suggest
from gpulake.base.times import DAY, to_datetime
from gpulake.base.yaml_limits import read_bounded
from gpulake.schemas.choices import PolicyName
from gpulake.schemas.config.benchmark import Benchmark, Parameter
from gpulake.schemas.config.compare import Acceptance, Compare
from gpulake.schemas.config.prices import PriceList
from gpulake.schemas.fields import (
    Duration,
    Model,
    Name,
    PositiveDuration,
    Text,
    Url,
    check_url,
    check_zone,
    duration_field,
)
from gpulake.schemas.telemetry.catalogue import Metric
from gpulake.schemas.telemetry.profiles import Profile, built_in_profiles


def _lake_url(url: str) -> str:
    scheme, separator, rest = url.partition("://")
    if separator and (scheme not in ("s3", "file") or not rest.strip("/")):
        raise ValueError("A lake is a folder, or s3://BUCKET/PREFIX.")
    if not separator and re.match(r"(?i)s3[an]?(:|//)|[a-z][a-z0-9]+:[/\\]", url):
        raise ValueError(
            "This looks like a mistyped address. Write s3://BUCKET/PREFIX, or put ./ before a folder of this name."
        )
    if scheme == "s3" and rest.startswith("/"):
        raise ValueError("The address has a slash too many. Write s3://BUCKET/PREFIX.")
    if scheme == "s3" and "@" in rest.partition("/")[0]:
        raise ValueError("Put S3 credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in the address.")
    return url


def _slug(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,62}", name):
        raise ValueError("Use lower-case letters, digits and dashes, starting with a letter.")
    return name


def _block(slug: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]+/[a-z0-9-]+", slug):
        raise ValueError("Write it as TYPE/NAME, as `prefect block ls` shows it.")
    return slug


def _cron(text: str) -> str:
    try:
        if len(text.split()) != 5:
            raise CronSimError("Expected five fields")
        CronSim(text, to_datetime(0))
    except CronSimError as error:
        raise ValueError(f'{error}. Write minute, hour, day, month and weekday, such as "0 2 * * *".') from None
    return text


def _a_day_or_more(length: int) -> int:
    if length < DAY:
        raise ValueError("This must be 1d or more. Months are written in days, such as 180d; `m` is minutes.")
    return length


Age = Annotated[Duration, AfterValidator(_a_day_or_more)]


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
    timeout: PositiveDuration = duration_field("2m", "How long one request may take. One that takes longer is split.")
    retries: int = Field(4, ge=0, le=20, description="Further tries after a temporary failure, with backoff.")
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
    """What `gpulake collect` copies from Prometheus."""

    profiles: list[Name] = Field([], description="The profiles to collect.")
    sacct: bool = Field(False, description="Also copy Slurm's accounting into `jobs`, with this machine's `sacct`.")
    horizon: PositiveDuration = duration_field("7d", "How far back to look for missing hours.")
    settle: Duration = duration_field("5m", "How long to wait after an hour's end, by the server's clock.")
    give_up_after: Duration = duration_field(
        "3d", "The age at which a failing hour commits as `partial`, and late samples are not looked for any more."
    )
    moved_from: Url | None = Field(
        None,
        description="The address that this Prometheus had before, where its samples cannot show that it is the same.",
    )
    dask: Text | None = Field(None, description="`local`, or a Dask scheduler's address, to spread hours over.")


class Advise(Model):
    """Sizing advice."""

    policy: PolicyName = Field("balanced", description="The policy whose advice lands.")
    prices: PriceList = Field(PriceList(), description="For savings in money, and for each run's cost.")
    kv_bytes_per_token: dict[Text, Annotated[int, Field(gt=0)]] = Field(
        {}, description="A token's size in vLLM's KV cache, by `model_name`, where gpulake does not know it."
    )
    proof_tolerance: float = Field(0.05, gt=0, lt=1, description="How much worse a proof's results may be than usual.")
    max_slowdown: float | None = Field(
        None, ge=1, description="Nothing is advised whose `slowdown_high` is above this, such as 1.25."
    )
    target_utilization: float = Field(
        0.8, gt=0, le=1, description="How busy a workload's GPUs may be at its peak, in saying how many it needs."
    )
    opt_out: list[Text] = Field([], description="Workloads not to advise on, such as `ml/trainer` or `kube-*/*`.")


class Maintain(Model):
    """Upkeep of the lake. Summaries, results and usage are never deleted."""

    keep_samples: Age | None = Field(None, description="How long runs' raw samples stay. By default, for ever.")
    keep_fleet_samples: Age | None = Field(None, description="How long the fleet's raw samples stay.")
    keep_output: Age | None = Field(None, description="How long the files of runs' `output_dir` stay.")
    keep_uncommitted: Age = duration_field("7d", "How long an hour that was never committed stays.")


class LakeCache(Model):
    """The local copy of what queries have read from a lake in S3."""

    folder: Path | None = Field(None, description="Where it is kept. By default `$XDG_CACHE_HOME/gpulake/objects`.")
    size: ByteSize = Field("4GiB", description="Above this, what was used longest ago is deleted.")  # type: ignore[assignment]


class Prefect(Model):
    """How gpulake appears in Prefect."""

    name: Annotated[str, AfterValidator(_slug)] = Field(
        "gpulake", description="Names its deployments. Two configurations on one server need two names."
    )
    secrets: dict[Parameter, Text] = Field(
        {}, description="Environment variables to set from Secret blocks, as `VARIABLE: block-name`."
    )


class Nightly(Model):
    """The schedule of the `nightly` flow."""

    cron: Annotated[str, AfterValidator(_cron)] = Field("0 2 * * *", description="When it starts.")
    timezone: Annotated[str, AfterValidator(check_zone)] = Field("UTC", description="The cron's zone.")
    wait: PositiveDuration = duration_field("1h", "How long a benchmark may wait for a worker of its `pool`.")


class Notify(Model):
    """Where notifications go. A flow that had trouble sends one message."""

    webhook: SecretStr | None = Field(None, description="An address to POST JSON to. Slack's webhooks take it.")
    block: Annotated[str, AfterValidator(_block)] | None = Field(
        None, description="A Prefect notification block, such as `slack-webhook/oncall`."
    )

    @field_validator("webhook")
    @classmethod
    def _is_address(cls, url: SecretStr | None) -> SecretStr | None:
        if url:
            check_url(url.get_secret_value())
        return url


@dataclass(frozen=True)
class Origin:
    """Where a configuration came from."""

    file: Path | None = None
    flags: Mapping[str, object] = field(default_factory=dict)
    """The keys of a benchmark that the command line has replaced."""


class Config(Model):
    """The file `gpulake.yaml`."""

    lake: Annotated[Text, AfterValidator(_lake_url)] = Field(
        "lake", description="A folder, or `s3://BUCKET/PREFIX` with the usual AWS variables."
    )
    spool: Path | None = Field(
        None, description="Where data waits until it has landed. By default `$XDG_STATE_HOME/gpulake/spool`."
    )
    cache: LakeCache = Field(LakeCache(), description="The cache of a lake in S3.")
    cluster: Name = Field("default", description="The name under which runs and fleet hours are stored.")
    prometheus: Prometheus | None = Field(None, description="The server to ask.")
    profiles: dict[Name, Profile] = Field({}, description="Your profiles. One may replace a built-in one.")
    metrics: dict[Text, Metric] = Field({}, description="Your entries in the metric catalogue, by metric name.")
    owner_labels: list[Text] = Field(
        [], description="Pod or namespace labels, such as `team`, that say who owns a workload."
    )
    collect: Collect = Field(Collect(), description="What to copy from Prometheus.")
    benchmarks: dict[Name, Benchmark] = Field({}, description="The benchmarks, by name.")
    compare: Compare = Field(Compare(), description="Regression verdicts.")
    advise: Advise = Field(Advise(), description="Sizing advice.")
    maintain: Maintain = Field(Maintain(), description="Retention.")
    nightly: Nightly = Field(Nightly(), description="The schedule.")
    notify: Notify = Field(Notify(), description="Notifications.")
    prefect: Prefect = Field(Prefect(), description="Deployment names and Secret blocks.")

    _files: dict[Path, str] = PrivateAttr({})
    _origin: Origin = PrivateAttr(Origin())

    @property
    def origin(self) -> Origin:
        return self._origin

    def with_origin(self, origin: Origin) -> Self:
        copy = self.model_copy()
        copy._origin = origin
        return copy

    def carry(self, files: dict[Path, str]) -> None:
        """Take the text of files that are on another machine."""
        self._files.update(files)

    def read_file(self, path: Path) -> str:
        try:
            return self._files[path] if path in self._files else read_bounded(path)
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}. Correct its path in gpulake.yaml.") from None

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

    def former_names(self, name: str) -> list[str]:
        return (self.benchmarks[name].former_names or []) if name in self.benchmarks else []

    def acceptances(self, name: str) -> list[Acceptance]:
        return [
            entry for known_as in (*self.former_names(name), name) for entry in self.compare.accept.get(known_as, ())
        ]

    def job_mark(self, benchmark: str) -> str:
        """Tells a benchmark's jobs from those of the same name that land in another lake."""
        return hashlib.sha256(f"{self.lake} {benchmark}".encode()).hexdigest()[:12]

    def need_prometheus(self) -> Prometheus:
        if self.prometheus is None:
            step = "Give --prometheus URL, or set prometheus.url in gpulake.yaml."
            if is_from_form():
                step = "Set prometheus.url in gpulake.yaml, and deploy again."
            raise UsageError(f"Profiles need a Prometheus to ask. {step}")
        return self.prometheus
