"""A stand-in for the kubelet, which cannot run here. It reports pods' status and serves their logs.

It runs a pod's commands, the sidecar's too, as plain processes. The image's name injects a fault:
`unpullable`, `oom` (when the command ends) or `evicted` (once the command has printed).
"""

import os
import re
import signal
import ssl
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import grpc
import requests
import trustme
from google.protobuf import descriptor_pool, message_factory

from tests.support.servers import conda_program

DIGEST = "sha256:" + "ab" * 32


def stamp(form="%Y-%m-%dT%H:%M:%SZ"):
    return datetime.now(UTC).strftime(form)


class Container:
    def __init__(self, spec, volumes):
        def as_given(text):
            for mount in spec.get("volumeMounts", ()):
                text = text.replace(mount["mountPath"], volumes.get(mount["name"], mount["mountPath"]))
            return re.sub(r"\$\$|\$\((\w+)\)", lambda match: env.get(match[1], match[0]) if match[1] else "$", text)

        env = {"PATH": os.environ["PATH"]}
        for one in spec.get("env", ()):
            env[one["name"]] = as_given(one.get("value", ""))
        command = [as_given(word) for word in (*spec["command"], *spec.get("args", ()))]
        self.started_at, self.lines = stamp(), []
        self.process = subprocess.Popen(
            command, env=env, cwd="/", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
        )
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self.lines.append((stamp("%Y-%m-%dT%H:%M:%S.%f000Z"), line))

    def stop(self, number):
        if self.process.poll() is None:
            os.killpg(self.process.pid, number)
        code = self.process.wait()
        self.reader.join(5)
        return 128 - code if code < 0 else code


class Kubelet:
    def __init__(self, api):
        self._api, self._containers, self._over = api, {}, threading.Event()
        self.started = []
        """Every pod that it was given, as it was then."""

    @contextmanager
    def running(self):
        """Yields the port of its logs."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
        with ThreadingHTTPServer(("127.0.0.1", 0), self._log_handler()) as server:
            server.socket = context.wrap_socket(server.socket, server_side=True)
            for target in (server.serve_forever, self._take_pods):
                threading.Thread(target=target, daemon=True).start()
            try:
                yield server.server_port
            finally:
                self._over.set()
                server.shutdown()
                for container in self._containers.values():
                    container.stop(signal.SIGKILL)

    def _take_pods(self):
        seen = set()
        while not self._over.wait(0.2):
            with suppress(requests.RequestException):
                for pod in self._api("GET", "/api/v1/namespaces/bench/pods")["items"]:
                    if pod["spec"].get("nodeName") and pod["metadata"]["uid"] not in seen:
                        seen.add(pod["metadata"]["uid"])
                        self.started.append(pod)
                        threading.Thread(target=self._run, args=(pod,), daemon=True).start()

    def _run(self, pod):
        name, spec = pod["metadata"]["name"], pod["spec"]["containers"][0]
        path, image = f"/api/v1/namespaces/bench/pods/{name}", spec["image"]

        def report(phase, state, **more):
            main = {"name": spec["name"], "image": image, "imageID": f"{image}@{DIGEST}", "state": state}
            places = {"hostIP": "127.0.0.1", "podIP": "127.0.0.1"}
            status = {"phase": phase, "containerStatuses": [main | {"ready": False, "restartCount": 0}], **places}
            self._api("PATCH", f"{path}/status", {"status": status | more})

        def is_wanted():
            time.sleep(0.1)
            return not self._over.is_set() and "deletionTimestamp" not in self._api("GET", path)["metadata"]

        with suppress(requests.RequestException), tempfile.TemporaryDirectory() as folder:
            if image == "unpullable":
                report("Pending", {"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}})
            else:
                self._run_containers(pod, folder, report, is_wanted)
            while is_wanted():
                pass
            self._api("DELETE", path, {"gracePeriodSeconds": 0})

    def _run_containers(self, pod, folder, report, is_wanted):
        volumes = {
            one["name"]: tempfile.mkdtemp(dir=folder) for one in pod["spec"].get("volumes", ()) if "emptyDir" in one
        }
        started = []
        for spec in (*pod["spec"].get("initContainers", ()), pod["spec"]["containers"][0]):
            started.append(Container(spec, volumes))
            self._containers[pod["metadata"]["name"], spec["name"]] = started[-1]
            while spec.get("restartPolicy") and not started[-1].lines:
                time.sleep(0.01)
        *sidecars, main = started
        image = spec["image"]
        report("Running", {"running": {"startedAt": main.started_at}})
        while is_wanted() and main.process.poll() is None and not (image == "evicted" and main.lines):
            pass
        ended = {"startedAt": main.started_at, "finishedAt": stamp(), "exitCode": main.stop(signal.SIGKILL)}
        ended |= {"exitCode": 137, "reason": "OOMKilled"} if image == "oom" else {}
        evicted = (
            {"reason": "Evicted", "message": "The node was low on resource: memory."} if image == "evicted" else {}
        )
        report("Running", {"terminated": ended}, **evicted)
        for sidecar in sidecars:
            sidecar.process.terminate()
            sidecar.process.wait()
            sidecar.reader.join(5)
        report("Failed" if ended["exitCode"] else "Succeeded", {"terminated": ended})

    def _log_handler(self):
        containers = self._containers

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                address = urlsplit(self.path)
                query, container = dict(parse_qsl(address.query)), containers[tuple(address.path.split("/")[-2:])]
                self.send_response(200)
                self.end_headers()
                sent, is_alive = 0, True
                with suppress(OSError):
                    while is_alive:
                        is_alive = query.get("follow") and container.reader.is_alive()
                        for at, line in (fresh := container.lines[sent:]):
                            if at[:19] >= query.get("sinceTime", "")[:19]:
                                self.wfile.write(f"{at} ".encode() + line if query.get("timestamps") else line)
                        sent += len(fresh)
                        time.sleep(0.05)

            def log_message(self, *_):
                pass

        return Handler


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
