"""The configuration's keys for where a benchmark runs, if not on this machine."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from gpulake.schemas.fields import Model, PositiveDuration, Text, duration_field
from gpulake.schemas.gpu.nvidia import DOMAIN, GPU

# gpulake sets these itself, or could not follow a job that has them.
_REFUSED_LONG = (
    *("array", "chdir", "clusters", "cluster-constraint", "error", "job-name", "output", "requeue", "wait", "wrap"),
    *("test-only", "help", "usage", "version"),  # These submit nothing.
)
_REFUSED_SHORT = re.compile(r"[HOQsv]*[aDeJMoWhV]")  # after any flags that take no value


class Kubernetes(Model):
    """A Job: from `image` and the benchmark's `command`, or from your own `manifest`."""

    image: Text | None = Field(None, description="The container image.")
    manifest: Path | None = Field(
        None, description="In place of `image`, a file with a Job, whose first container is the benchmark."
    )
    namespace: Text | None = Field(
        None, description="The Job's namespace. By default the manifest's, else that of the context or pod."
    )
    context: Text | None = Field(None, description="A kubeconfig context. By default the current one.")
    resources: dict[Text, Text] = Field(
        {},
        description=f"Requests and limits alike, such as `cpu`, `memory`, `{GPU}`, `{DOMAIN}mig-1g.10gb`. "
        "Names and amounts may use `{{ parameter }}`.",
    )
    queue: Text | None = Field(None, description="A Kueue LocalQueue to wait in.")
    start_timeout: PositiveDuration = duration_field("30m", "How long it may be queued, pending or pulling.")
    sidecar_image: Text | None = Field(
        None, description="The image that copies `output_dir` out. It needs a shell. By default the benchmark's."
    )
    output_timeout: PositiveDuration = duration_field("2m", "How long copying `output_dir` back may take.")
    run_as_user: int | None = Field(
        None, ge=1, description="A user id to run as, with the settings that restricted Pod Security asks for."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.image) == bool(self.manifest):
            raise ValueError("Give either an `image` or a `manifest`.")
        return self


def _check_option(option: str) -> str:
    parts = re.fullmatch(r"--([\w-]+)(?:=.*)?|-([A-Za-z]\S*)", option, re.DOTALL)
    if parts is None:
        raise ValueError("Write each option as one word, with its value after =, such as --mem=64G.")
    long_name, letters = parts.groups()
    # sbatch takes the start of a name for the whole.
    if any(name.startswith(long_name) for name in _REFUSED_LONG) if long_name else _REFUSED_SHORT.match(letters):
        raise ValueError(f"gpulake cannot follow a job with {option.partition('=')[0]}. Remove it.")
    return option


class Slurm(Model):
    """A Slurm job for each run. The first six keys may use `{{ parameter }}`."""

    partition: Text | None = Field(None, description="The partition to run in. By default the cluster's.")
    account: Text | None = Field(None, description="The account to charge.")
    gres: Text | None = Field(None, description="The GPUs of each node, such as `gpu:2` or `gpu:h100:8`.")
    nodes: Text | None = Field(None, description="The number of nodes. The command starts on the first.")
    time: Text | None = Field(None, description="The job's time limit, as Slurm writes it or as `90m`.")
    options: list[Annotated[str, AfterValidator(_check_option)]] = Field(
        [], description="Further options of `sbatch`, such as `--mem=64G`."
    )
    start_timeout: PositiveDuration = duration_field("1d", "How long it may wait in the queue.")
    shared_folder: Path | None = Field(
        None, description="Where jobs' files wait; the nodes must see it. By default `~/.local/state/gpulake/slurm`."
    )
    python: Text | None = Field(None, description="A Python on the nodes that has this gpulake. By default this one.")
