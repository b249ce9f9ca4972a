"""Models that need a vendor's facts, and so are Python. Each adds a column to a small model."""

from collections.abc import Callable

import pyarrow as pa

from gpulake.schemas.gpu.nvidia import SHARED, gpu_resource
from gpulake.schemas.gpu.nvidia.mig import share_of_gpu

Read = Callable[[str], pa.Table]


def _slice_shares(read: Read) -> pa.Table:
    """`slices`, with the `share` of a whole GPU that each takes."""
    slices = read("slices")
    shares = [share_of_gpu(row["model"], row["mig_profile"]) for row in slices.to_pylist()]
    return slices.append_column("share", pa.array(shares, pa.float64()))


def _requested_gpus(read: Read) -> pa.Table:
    """`gpu_requests_on_nodes`, with the whole `gpus` that each comes to. A replica of a slice is an unknown part."""

    def gpus_in(resource: str, model: str | None, gpus_an_offer: float) -> float:
        if resource.startswith("mig-"):
            return 0 if resource.endswith(SHARED) else share_of_gpu(model, resource)
        return gpus_an_offer if resource else 0

    asked = read("gpu_requests_on_nodes")
    gpus = [
        row["amount"] * gpus_in(gpu_resource(row["resource"]) or "", row["model"], row["gpus_an_offer"])
        for row in asked.to_pylist()
    ]
    return asked.append_column("gpus", pa.array(gpus, pa.float64()))


LOOKUPS = {"slice_shares": _slice_shares, "requested_gpus": _requested_gpus}
