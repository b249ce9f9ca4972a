"""The relations that models name, and that Python makes: each is another model with what a vendor's facts say of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from gpulake.base.groups import grouped
from gpulake.schemas.gpu.devices import gpu_resource, profile_of, share_of_gpu
from gpulake.schemas.gpu.nvidia import SHARED
from gpulake.schemas.gpu.nvidia.sharing import fraction_in
from gpulake.schemas.gpu.ratings import rating_of

Read = Callable[[str], pa.Table]

_REQUESTED = pa.schema(
    dict.fromkeys(("namespace", "pod", "container", "node", "model"), "string")
    | dict.fromkeys(("node_gpus", "gpus", "part", "turns"), "double")
)


def _slice_shares(read: Read) -> pa.Table:
    """`slices`, with the `share` of a whole GPU that each takes."""
    slices = read("slices")
    shares = [share_of_gpu(row["model"], row["mig_profile"]) for row in slices.to_pylist()]
    return slices.append_column("share", pa.array(shares, pa.float64()))


def _requested_gpus(read: Read) -> pa.Table:
    """A row for each of a container's requests, with the whole `gpus` that it comes to. A fixed fraction has its `part`
    of each device, and replicas that take turns have the number of `turns`."""
    asked = read("gpu_requests_on_nodes").to_pylist()
    containers = grouped(asked, lambda row: (row["namespace"], row["pod"], row["container"]))
    return pa.Table.from_pylist([own[0] | size for own in containers.values() for size in _sizes_of(own)], _REQUESTED)


def _sizes_of(requests: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, float]]:
    node, amounts = requests[0], {row["resource"]: row["amount"] for row in requests}
    if fraction := fraction_in(amounts, node["memory_bytes"]):
        yield {"gpus": fraction.devices * fraction.part, "part": fraction.part}
        return
    for name, amount in amounts.items():
        resource = gpu_resource(name)
        if resource and (profile := profile_of(resource)):  # A replica of a slice is an unknown part.
            yield {"gpus": 0 if resource.endswith(SHARED) else amount * share_of_gpu(node["model"], profile)}
        elif resource and node["has_replicas"]:
            gpus = amount * node["gpus_an_offer"]
            yield {"gpus": gpus, "part": gpus} if node["has_mps"] else {"gpus": gpus, "turns": amount}
        elif resource:
            yield {"gpus": amount * node["gpus_an_offer"]}


def _model_ratings(read: Read) -> pa.Table:
    """A row for each GPU model of `boards` that has a rating."""
    rated = ((model, rating_of(model)) for model in set(read("boards")["model"].to_pylist()))
    rows = [{"model": model, **rating._asdict()} for model, rating in rated if rating]
    return pa.Table.from_pylist(rows, pa.schema({"model": "string", "watts": "double", "hertz": "double"}))


LOOKUPS = {"model_ratings": _model_ratings, "slice_shares": _slice_shares, "requested_gpus": _requested_gpus}
