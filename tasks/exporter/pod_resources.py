"""Which container holds which GPU, from the kubelet's pod-resources API."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.schemas.records.measurements import Device

_METHOD = "/v1.PodResourcesLister/List"
_TIMEOUT_SECONDS = 1
_LARGEST_ANSWER = 16 << 20


@dataclass(frozen=True)
class Users:
    by_device_id: Mapping[str, list[dict[str, str]]]

    def of(self, device: Device) -> list[dict[str, str]]:
        """The labels of each container. Device plug-ins differ in what they call a device."""
        index, instance = device.gpu_index, device.gpu_instance
        if instance is None:
            names = [device.gpu_uuid, f"nvidia{index}"]
        else:
            names = [device.mig_uuid or "", f"MIG-{device.gpu_uuid}/{instance}/0", f"nvidia{index}/gi{instance}"]
        return [user for name in names for user in self.by_device_id.get(name, ())]


class PodResources:
    def __init__(self, socket: Path) -> None:
        try:
            import grpc
        except ImportError:
            raise UsageError("--pod-resources needs gRPC. Install gpulake's `kubernetes` extra.") from None
        self._socket, self._grpc = socket.absolute(), grpc

    def users(self) -> Users:
        options = [("grpc.max_receive_message_length", _LARGEST_ANSWER), ("grpc.default_authority", "localhost")]
        try:
            with self._grpc.insecure_channel(f"unix://{self._socket}", options) as channel:
                answer = channel.unary_unary(_METHOD)(b"", timeout=_TIMEOUT_SECONDS)
        except self._grpc.RpcError as error:
            raise GpulakeError(
                f"The kubelet does not answer at {self._socket} ({error.code().name}), so GPUs name no pods. "
                "Check that its folder is mounted, and that the exporter runs as root."
            ) from None
        found: dict[str, list[dict[str, str]]] = defaultdict(list)
        # The field numbers are those of the kubelet's api.proto.
        for pod in map(_fields, _fields(answer)[1]):
            for container in map(_fields, pod[3]):
                user = {
                    "container": container[1][0].decode(),
                    "namespace": pod[2][0].decode(),
                    "pod": pod[1][0].decode(),
                }
                for identity in (one.decode() for devices in container[2] for one in _fields(devices)[2]):
                    name, *share = re.split("::|/vgpu", identity)  # A time-sliced GPU is handed out in shares.
                    found[name].append(user | ({"vgpu": share[0]} if share else {}))
        return Users(found)


def _fields(message: bytes) -> dict[int, list[bytes]]:
    """A message's fields by number, read without its schema."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.unknown_fields import UnknownFieldSet

    found = defaultdict(list)
    for field in UnknownFieldSet(Empty.FromString(message)):
        found[field.field_number].append(field.data)
    return found
