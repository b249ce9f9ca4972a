"""The container that gpulake adds to a Job, through which `output_dir` is copied back."""

from importlib.resources import files

from gpulake.base.times import SECOND
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.config.launchers import Kubernetes
from gpulake.schemas.telemetry.workloads import OUTPUT_SIDECAR
from gpulake.tasks.launch.kubernetes.cluster import Json

OUTPUT_DIR = "/gpulake/output"
MOST_LOGGED_BYTES = 6 << 20  # The kubelet serves only the newest 10 MiB of a log, and base64 adds a third.
USUAL_GRACE_SECONDS = 30
"""Kubernetes' own."""

RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
"""What restricted Pod Security asks of a container, besides a user other than root."""

_SCRATCH_DIR = "/gpulake/scratch"
_CLAIM_SECONDS = 30
_PRINT_SECONDS = 15


def copy_command(largest_bytes: int) -> list[str]:
    """To run in the sidecar. It prints the folder, as pack.sh describes."""
    script = f": > {_SCRATCH_DIR}/claimed\n{_script('pack.sh')}"
    return ["sh", "-c", script, "pack", OUTPUT_DIR, str(largest_bytes + 1)]


def release_command() -> list[str]:
    """To run in the sidecar, which then ends."""
    return ["sh", "-c", f": > {_SCRATCH_DIR}/taken"]


def add_sidecar(pod: Json, benchmark: Benchmark, settings: Kubernetes, will_be_copied: bool) -> None:
    """Unless the folder `will_be_copied`, the sidecar prints it at once."""
    main = pod["containers"][0]
    claim_seconds = copy_seconds = 0
    if will_be_copied:  # The kubelet kills a sidecar when the pod's grace period is over.
        copy_seconds = settings.output_timeout // SECOND
        claim_seconds = min(_CLAIM_SECONDS, copy_seconds)
        own_grace = pod.get("terminationGracePeriodSeconds") or 0
        pod["terminationGracePeriodSeconds"] = max(own_grace, copy_seconds + _PRINT_SECONDS)
    arguments = [OUTPUT_DIR, _SCRATCH_DIR, claim_seconds, copy_seconds, MOST_LOGGED_BYTES, _script("pack.sh")]
    command = ["sh", "-c", _script("sidecar.sh"), "sidecar", *arguments, benchmark.largest_output_file + 1]

    volumes = {"gpulake-output": OUTPUT_DIR, "gpulake-scratch": _SCRATCH_DIR}
    mounts = [{"name": name, "mountPath": path} for name, path in volumes.items()]
    size = {"cpu": "250m", "memory": "64Mi"}
    same_user = {key: value for key, value in (main.get("securityContext") or {}).items() if key.startswith("runAs")}
    sidecar = {
        "name": OUTPUT_SIDECAR,
        "image": settings.sidecar_image or main["image"],
        "restartPolicy": "Always",
        "command": [str(word).replace("$", "$$") for word in command],  # The kubelet reads $$ as $.
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],  # CUDA images ask for every GPU.
        "volumeMounts": mounts,
        "resources": {"requests": size, "limits": size},  # Equal, so that a Guaranteed pod stays one.
        "securityContext": same_user | RESTRICTED | {"readOnlyRootFilesystem": True},
    }
    if "imagePullPolicy" in main:
        sidecar["imagePullPolicy"] = main["imagePullPolicy"]
    pod["initContainers"] = [*(pod.get("initContainers") or ()), sidecar]
    pod["volumes"] = [*(pod.get("volumes") or ()), *({"name": name, "emptyDir": {}} for name in volumes)]
    main["volumeMounts"] = [*(main.get("volumeMounts") or ()), mounts[0]]


def _script(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
