"""The Job for a run: from an image and a command, or from the user's own manifest."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import yaml

from gpulake.base.errors import UsageError, suggest
from gpulake.base.times import DAY, MINUTE, SECOND
from gpulake.base.yaml_limits import check_extent
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.config.checks import RUN_VALUES
from gpulake.schemas.config.launchers import Kubernetes
from gpulake.schemas.config.settings import Config
from gpulake.schemas.gpu.nvidia import DOMAIN, GPU, PRODUCT_LABEL, slice_resource
from gpulake.schemas.records.declaring import from_json, record_from, to_json
from gpulake.schemas.records.purpose import Purpose
from gpulake.schemas.records.steps import Resources, RunRequest
from gpulake.schemas.resources import as_quantities
from gpulake.schemas.telemetry.workloads import OUTPUT_SIDECAR
from gpulake.schemas.templates import PLACEHOLDER, Parameters, fill
from gpulake.tasks.launch.kubernetes.cluster import Json
from gpulake.tasks.launch.kubernetes.pods import MAIN_ANNOTATION
from gpulake.tasks.launch.kubernetes.sidecar import OUTPUT_DIR, RESTRICTED, USUAL_GRACE_SECONDS, add_sidecar

MANAGER_LABEL = "app.kubernetes.io/managed-by"
BENCHMARK_LABEL = "gpulake/benchmark"
RUN_ANNOTATION = "gpulake/run"
HEARTBEAT_ANNOTATION = "gpulake/heartbeat"

_GRACE_ANNOTATION = "gpulake/grace-seconds"
_KEPT_FOR = 3 * DAY  # A finished Job whose gpulake died waits this long for the next one.
_EXPANDED_KEYS = ("command", "args", "value")  # where the kubelet reads $(NAME), and $$ as $
_COUNT_KEYS = ("parallelism", "completions")


@dataclass(frozen=True, kw_only=True)
class RunAnnotation:
    """What a Job says of its run, so that another gpulake can land it."""

    run_id: str
    batch_id: str
    params: Parameters
    tags: Mapping[str, str]
    repeat_index: int
    purpose: Purpose
    git_commit: str | None
    git_branch: str | None = None
    pull_request: str | None = None
    accepted: Sequence[str] = ()
    resources: Resources | None


@dataclass(frozen=True)
class RunJob:
    """The Job of one run."""

    manifest: Json

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def image(self) -> str:
        return str(self.manifest["spec"]["template"]["spec"]["containers"][0]["image"])

    @property
    def time_zone(self) -> str:
        """A container has UTC, whatever its node has, unless `TZ` is set."""
        variables = self.manifest["spec"]["template"]["spec"]["containers"][0].get("env") or ()
        zones = [variable.get("value") for variable in variables if variable.get("name") == "TZ"]
        return str(zones[-1]) if zones and zones[-1] else "UTC"

    @property
    def has_sidecar(self) -> bool:
        others = self.manifest["spec"]["template"]["spec"].get("initContainers", ())
        return any(container["name"] == OUTPUT_SIDECAR for container in others)

    @property
    def own_grace_seconds(self) -> int | None:
        """Its pods' grace period before it was lengthened for the sidecar, if it was."""
        seconds = self.manifest["metadata"]["annotations"].get(_GRACE_ANNOTATION)
        return None if seconds is None else int(seconds)

    @property
    def run(self) -> RunAnnotation:
        return from_json(RunAnnotation, self.manifest["metadata"]["annotations"][RUN_ANNOTATION].encode())


def benchmark_label(config: Config, name: str) -> str:
    return f"{_slug(name)}-{config.job_mark(name)}"


def job_template(config: Config, name: str) -> Json:
    """The Job with its placeholders still in."""
    benchmark = config.benchmark(name)
    settings = benchmark.kubernetes
    assert settings
    if not settings.manifest:
        container = {"name": "benchmark", "image": settings.image, "command": _literal(benchmark.command)}
        pod = {"containers": [container], "automountServiceAccountToken": False}
        return {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": pod}}}
    try:
        written = config.read_file(settings.manifest)
        check_extent(written)
        documents = [document for document in yaml.safe_load_all(written) if document]
        text = json.dumps(documents, default=str)
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise UsageError(
            f"{settings.manifest} is not valid YAML: {' '.join(str(error).split())}. "
            'A value that starts with a placeholder needs quotes: "{{ name }}".'
        ) from None
    match json.loads(text):
        case [
            {
                "kind": "Job",
                "spec": {"template": {"spec": {"containers": [{"name": str(), "image": str()}, *_]}}},
            } as job
        ]:
            known = {*benchmark.parameter_names, *RUN_VALUES}
            for unknown in set(PLACEHOLDER.findall(text)) - known:
                raise UsageError(
                    f"{settings.manifest}: {{{{ {unknown} }}}} is not in params or matrix. {suggest(unknown, known)}"
                )
            return dict(job)
    raise UsageError(f"{settings.manifest} must hold one Job and nothing else, with a container that has an image.")


def build_job(config: Config, run: RunRequest, values: Parameters, proof: Resources | None, may_copy: bool) -> RunJob:
    """`proof` is the size to hold it to, in place of its own. `may_copy` says whether gpulake may exec in its pods."""
    benchmark, template = config.benchmark(run.benchmark), job_template(config, run.benchmark)
    settings = benchmark.kubernetes
    assert settings
    main = template["spec"]["template"]["spec"]["containers"][0]
    if benchmark.env:
        others = [variable for variable in main.get("env") or () if variable.get("name") not in benchmark.env]
        main["env"] = others + [{"name": name, "value": _literal(text)} for name, text in benchmark.env.items()]
    resources = {fill(name, values): amount for name, amount in settings.resources.items()}
    _set_resources(main, resources, resources)
    if proof:
        _hold_to(template["spec"]["template"]["spec"], proof)
    if settings.run_as_user:
        _merge(main, "securityContext", RESTRICTED | {"runAsUser": settings.run_as_user, "runAsNonRoot": True})
    has_output = "output_dir" in PLACEHOLDER.findall(json.dumps(template))
    job: Json = _filled(template, {**values, "output_dir": OUTPUT_DIR})

    _never_retry(job["spec"], benchmark, settings)
    pod = job["spec"]["template"]["spec"]
    if has_output and may_copy:
        own_grace = pod.get("terminationGracePeriodSeconds", USUAL_GRACE_SECONDS)
        _merge(_section(job, "metadata"), "annotations", {_GRACE_ANNOTATION: str(own_grace)})
    if has_output:
        add_sidecar(pod, benchmark, settings, will_be_copied=may_copy)

    labels = {MANAGER_LABEL: "gpulake", BENCHMARK_LABEL: benchmark_label(config, run.benchmark)}
    labels["gpulake/run-id"] = run.run_id
    if run.flow_run_id:
        labels["gpulake/flow-run-id"] = run.flow_run_id
    of_pods = _section(job["spec"]["template"], "metadata")
    _merge(of_pods, "labels", labels)
    _merge(of_pods, "annotations", {MAIN_ANNOTATION: main["name"]})
    metadata = _section(job, "metadata")
    metadata.pop("generateName", None)
    metadata.pop("namespace", None)
    metadata["name"] = f"gpulake-{_slug(run.benchmark)}-{run.run_id[-8:]}"
    _merge(metadata, "labels", labels | ({"kueue.x-k8s.io/queue-name": settings.queue} if settings.queue else {}))
    annotation = record_from(RunAnnotation, run, resources=_size_of(job, proof))
    _merge(metadata, "annotations", {RUN_ANNOTATION: to_json(annotation).decode()})
    return RunJob(job)


def _hold_to(pod: Json, size: Resources) -> None:
    device = {}
    if size.gpu_product:
        device = {GPU: "1"}
        _merge(pod, "nodeSelector", {PRODUCT_LABEL: size.gpu_product})
    elif size.mig_profile:
        device = {f"{DOMAIN}{slice_resource(size.mig_profile)}": "1"}
    _set_resources(pod["containers"][0], as_quantities(size.requests) | device, as_quantities(size.limits) | device)


def _size_of(job: Json, proof: Resources | None) -> Resources:
    """That of the benchmark's container."""
    from kubernetes.utils import parse_quantity

    main = job["spec"]["template"]["spec"]["containers"][0]
    amounts: dict[str, dict[str, float]] = {"requests": {}, "limits": {}}
    for side, sizes in amounts.items():
        written = (main.get("resources") or {}).get(side) or {}
        for name, text in written.items():
            with suppress(ValueError):  # The API says what is wrong with it.
                sizes[name] = float(parse_quantity(text))
    return Resources(
        container=main["name"],
        requests=amounts["limits"] | amounts["requests"],  # Kubernetes takes a limit for a missing request.
        limits=amounts["limits"],
        mig_profile=proof.mig_profile if proof else None,
        gpu_product=proof.gpu_product if proof else None,
        enforced="Enforced by the Job's requests and limits." if proof else None,
    )


def _set_resources(container: Json, requests: dict[str, str], limits: dict[str, str]) -> None:
    """One kind of NVIDIA device replaces any other."""
    if not limits:
        return
    replaces_gpu = any(name.startswith(DOMAIN) for name in limits)
    for side, wanted in (("requests", requests), ("limits", limits)):
        amounts = _section(_section(container, "resources"), side)
        for name in list(amounts):
            if replaces_gpu and name.startswith(DOMAIN):
                del amounts[name]
        amounts.update(wanted)


def _never_retry(spec: Json, benchmark: Benchmark, settings: Kubernetes) -> None:
    for key in ("podFailurePolicy", "backoffLimitPerIndex", "maxFailedIndexes"):
        spec.pop(key, None)
    spec |= {"backoffLimit": 0, "ttlSecondsAfterFinished": _KEPT_FOR // SECOND}
    spec["template"]["spec"]["restartPolicy"] = "Never"
    if settings.queue:
        spec["suspend"] = True  # Kueue lifts this; without Kueue the Job must not jump the queue.
    if benchmark.timeout:  # gpulake keeps the timeout itself. This ends a Job that has lost its gpulake.
        spec.setdefault("activeDeadlineSeconds", (settings.start_timeout + benchmark.timeout + MINUTE) // SECOND)


def _filled(node: Any, values: Parameters, key: str = "") -> Any:
    """Each string on its own, so that no value can change the manifest's structure."""
    if isinstance(node, dict):
        return {name: _filled(inner, values, name) for name, inner in node.items()}
    if isinstance(node, list):
        return [_filled(inner, values, key) for inner in node]
    if not isinstance(node, str):
        return node
    text = fill(node, {name: _literal(value) for name, value in values.items()} if key in _EXPANDED_KEYS else values)
    return int(text) if key in _COUNT_KEYS and text.isdecimal() else text


def _literal(value: Any) -> Any:
    if isinstance(value, list):
        return [_literal(inner) for inner in value]
    return value.replace("$", "$$") if isinstance(value, str) else value


def _section(parent: Json, key: str) -> Json:
    section: Json = parent.get(key) or {}
    parent[key] = section
    return section


def _merge(parent: Json, key: str, more: Json) -> None:
    _section(parent, key).update(more)


def _slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[:27].strip("-")
