"""Synthetic GPUs and pods, taken through a real Prometheus into a lake."""

import numpy as np
import pytest

from gpulake.base.times import HOUR
from gpulake.demo import remote_write
from tests.support import servers
from tests.support.series import iso
from tests.support.user import User

H100 = "NVIDIA H100 80GB HBM3"


def series(metric, ts, values, /, **labels):
    return {"__name__": metric} | labels, ts, np.broadcast_to(values, len(ts)).astype(float)


def collect(folder, written, start, end, names=("dcgm", "kube-state"), **config):
    """Returns a user in a folder whose configuration names the lake. Without an `end`, `start` is a list of hours."""
    user = User(folder)
    with pytest.MonkeyPatch.context() as patch, servers.prometheus(folder / "prometheus") as url:
        patch.chdir(folder)
        user.configure(lake=str(folder / "lake"), spool="spool", **config)
        remote_write.write(url, [found for found in written if len(found[1])])
        for first, last in [(start, end)] if end else [(hour, hour + HOUR) for hour in start]:
            window = ["--start", iso(first), "--end", iso(last), "--prometheus", url]
            user("collect", *(f"--profile={name}" for name in names), *window)
    return user


def pod_state(name, node, ts, resource="nvidia_com_gpu", count=1, team=None):
    """What kube-state-metrics says of a running pod, whose name is `NAMESPACE/POD`."""
    namespace, pod = name.split("/")
    labels = {"namespace": namespace, "pod": pod, "uid": pod}
    yield series("kube_pod_info", ts, 1, node=node, **labels)
    yield series("kube_pod_status_phase", ts, 1, phase="Running", **labels)
    asked = {"container": "main", "node": node, "resource": resource}
    yield series("kube_pod_container_resource_requests", ts, count, **asked, **labels)
    if team:
        yield series("kube_pod_labels", ts, 1, label_team=team, **labels)


def gpu(uuid, node, ts, busy, holder=None, model=H100, **labels):
    """A whole GPU has plain GPU_UTIL alone, and a slice its engine's activity."""
    labels |= {"UUID": f"GPU-{uuid}", "Hostname": node, "modelName": model}
    if holder:
        namespace, pod = holder.split("/")
        labels |= {"namespace": namespace, "pod": pod, "container": "main"}
    yield series("DCGM_FI_DEV_FB_USED", ts, 1000, **labels)
    yield series("DCGM_FI_DEV_POWER_USAGE", ts, 200, **labels)
    if busy is not None and "GPU_I_ID" in labels:
        yield series("DCGM_FI_PROF_GR_ENGINE_ACTIVE", ts, busy, **labels)
    elif busy is not None:
        yield series("DCGM_FI_DEV_GPU_UTIL", ts, np.rint(100 * np.asarray(busy)), **labels)
