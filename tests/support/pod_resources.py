"""A stand-in for the kubelet's socket that says which pod holds which GPU."""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import grpc
from google.protobuf import descriptor_pool, message_factory

from tests.support.servers import conda_program


@cache
def _kubelets_own_message(name):
    """From the schema that is compiled into the real kubelet, so that no field number is taken from gpulake."""
    program = Path(conda_program("kube-apiserver", "kubernetes-server")).with_name("kubelet")
    schema = re.search(
        rb"\n.[\w/.]*podresources/v1/api\.proto\x12\x02v1.*?b\x06proto3", program.read_bytes(), re.DOTALL
    )
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(schema[0])
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


@contextmanager
def pod_resources(holders):
    """Yields the path of a gRPC socket. `holders` returns (pod, container, device ids) for the namespace `bench`."""

    list_response = _kubelets_own_message("v1.ListPodResourcesResponse")

    def answer(_request, _context):
        response = list_response()
        for name, container_name, device_ids in holders():
            pod = response.pod_resources.add(name=name, namespace="bench")
            container = pod.containers.add(name=container_name, cpu_ids=[3])
            container.devices.add(resource_name="nvidia.com/gpu", device_ids=device_ids)
        return response.SerializeToString()

    methods = {"List": grpc.unary_unary_rpc_method_handler(answer)}
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("v1.PodResourcesLister", methods)]
    )
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        server.add_insecure_port(f"unix://{folder}/kubelet.sock")
        server.start()
        try:
            yield f"{folder}/kubelet.sock"
        finally:
            server.stop(None).wait()
