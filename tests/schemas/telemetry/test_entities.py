import pytest

from gpulake.schemas.telemetry.series import Entity
from tests.support.series import block

GPU = {"UUID": "GPU-a", "Hostname": "node-1"}
HELM = {"namespace": "gpu-operator", "pod": "nvidia-dcgm-exporter-x7", "container": "exporter"}
LLAMA = {"namespace": "prod", "pod": "llama-0", "container": "main"}
EXPORTED = {f"exported_{name}": value for name, value in LLAMA.items()}
BUSY, IDLE = Entity("node-1", "GPU-a", None, *LLAMA.values()), Entity("node-1", "GPU-a")
POWER = "DCGM_FI_DEV_POWER_USAGE"


@pytest.mark.parametrize(
    ("metric", "labels", "entity"),
    [
        (POWER, GPU | LLAMA, BUSY),
        (POWER, GPU | HELM | EXPORTED, BUSY),
        (POWER, GPU | HELM, IDLE),
        (POWER, GPU | {"pod": "gpumon-x7", "namespace": "o", "service": "gpumon"}, IDLE),
        (
            POWER,
            {
                "uuid": "GPU-a",
                "hostname": "node-1",
                "pod_namespace": "prod",
                "pod_name": "llama-0",
                "container_name": "main",
            },
            BUSY,
        ),
        (POWER, {"UUID": "GPU-a", "GPU_I_ID": "7", "Hostname": "nvidia-dcgm-exporter-x7"}, Entity(None, "GPU-a", "7")),
        (POWER, {"UUID": "GPU-a", "Hostname": "localhost"}, Entity(None, "GPU-a")),
        (
            "DCGM_FI_DEV_NVSWITCH_LINK_STATUS",
            {"nvswitch": "0", "nvlink": "3", "Hostname": "node-1"} | HELM,
            Entity("node-1"),
        ),
        ("node_load1", {"instance": "10.0.0.7:9100"} | LLAMA, Entity("10.0.0.7")),
        ("kube_pod_info", HELM | {"uid": "1"}, Entity(None, None, None, *HELM.values())),
        (
            "kube_replicaset_owner",
            {"namespace": "o", "pod": "kube-state-metrics-1", "exported_namespace": "prod"},
            Entity(namespace="prod"),
        ),
        ("vllm:num_requests_running", LLAMA | {"service": "llama"}, Entity(None, None, None, *LLAMA.values())),
        ("disk_health", {"uuid": "1234-abcd"}, Entity()),
    ],
)
def test_labels_in_any_spelling_name_the_workload_and_never_the_exporter(metric, labels, entity):
    assert block((metric, labels, [0], [1])).series[0].entity == entity


def test_an_exporter_of_any_name_is_known_by_its_busy_gpus():
    exporter = {"namespace": "o", "pod": "watcher-1"}
    samples = block((POWER, GPU | exporter | EXPORTED, [0], [1]), (POWER, {"UUID": "GPU-b"} | exporter, [0], [1]))
    assert {series.entity.gpu_uuid: series.entity.pod for series in samples.series} == {
        "GPU-a": "llama-0",
        "GPU-b": None,
    }
