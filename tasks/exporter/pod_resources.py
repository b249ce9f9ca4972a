"""Which container holds which GPU, from the kubelet's pod-resources API."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import proto

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.schemas.records.measurements import Device

_METHOD = "/v1.PodResourcesLister/List"
_TIMEOUT_SECONDS = 1
_LARGEST_ANSWER = 16 << 20


# The messages of the kubelet's podresources/v1/api.proto, as far as they are needed.
class _Devices(proto.Message):
    device_ids = proto.RepeatedField(proto.STRING, number=2)


class _Container(proto.Message):
    name = proto.Field(proto.STRING, number=1)
    devices = proto.RepeatedField(_Devices, number=2)


class _Pod(proto.Message):
    name = proto.Field(proto.STRING, number=1)
    namespace = proto.Field(proto.STRING, number=2)
    containers = proto.RepeatedField(_Container, number=3)


class _ListResponse(proto.Message):
    pod_resources = proto.RepeatedField(_Pod, number=1)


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
                f"The kubelet does not answer at {self._socket} ({error.code().name}), so GPUs get no pod labels. "
                "Check that its folder is mounted, and that the exporter runs as root."
            ) from None
        by_device_id: dict[str, list[dict[str, str]]] = defaultdict(list)
        for pod in _ListResponse.deserialize(answer).pod_resources:
            for container in pod.containers:
                user = {"container": container.name, "namespace": pod.namespace, "pod": pod.name}
                for device_id in chain.from_iterable(devices.device_ids for devices in container.devices):
                    name, *share = re.split("::|/vgpu", device_id)  # A time-sliced GPU is handed out in shares.
                    by_device_id[name].append(user | {"vgpu": share[0]} if share else user)
        return Users(by_device_id)
