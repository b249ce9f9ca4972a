"""A stand-in for the kubelet in CI, which does what the real one does in tests/real/test_node.py.

It runs a pod's commands, the sidecar's too, as plain processes. The image's name injects a fault: `unpullable`,
`noshell`, `oom` (when the command ends), `evicted` (once the command has printed) or `stubborn` (it ignores SIGTERM,
as a container's first process does).
"""

import signal
import ssl
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer

import requests
import trustme

from tests.support.container import Container, stamp
from tests.support.kubelet_server import handler_of

DIGEST = "sha256:" + "ab" * 32
NO_SHELL = 'unable to start container process: exec: "sh": executable file not found in $PATH: unknown'


class Kubelet:
    def __init__(self, api):
        self.api, self.containers, self.over = api, {}, threading.Event()
        self.reset()

    def reset(self):
        self.started = []
        """Every pod that it was given, as it was then."""
        self.refuses_exec = False
        self.on_the_wire = lambda data: data
        """What becomes of an exec's output on its way."""

    def container(self, name):
        """Of the newest pod."""
        return self.containers[self.started[-1]["metadata"]["name"], name]

    @contextmanager
    def running(self):
        """Yields its port."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
        with ThreadingHTTPServer(("127.0.0.1", 0), handler_of(self)) as server:
            server.socket = context.wrap_socket(server.socket, server_side=True)
            for target in (server.serve_forever, self._take_pods):
                threading.Thread(target=target, daemon=True).start()
            try:
                yield server.server_port
            finally:
                self.over.set()
                server.shutdown()
                for container in self.containers.values():
                    container.stop(signal.SIGKILL)

    def _take_pods(self):
        seen = set()
        while not self.over.wait(0.2):
            with suppress(requests.RequestException):
                for pod in self.api("GET", "/api/v1/namespaces/bench/pods")["items"]:
                    if pod["spec"].get("nodeName") and pod["metadata"]["uid"] not in seen:
                        seen.add(pod["metadata"]["uid"])
                        self.started.append(pod)
                        threading.Thread(target=PodWorker(self, pod).run, daemon=True).start()


class PodWorker:
    def __init__(self, kubelet, pod):
        self._kubelet, self._api, self._pod = kubelet, kubelet.api, pod
        self._path = f"/api/v1/namespaces/bench/pods/{pod['metadata']['name']}"
        self._main = pod["spec"]["containers"][0]
        self._image = self._main["image"]
        self._grace_seconds = pod["spec"]["terminationGracePeriodSeconds"]
        self._is_deleted = False

    def run(self):
        with suppress(requests.RequestException), tempfile.TemporaryDirectory() as folder:
            if self._image == "unpullable":
                self._report(
                    "Pending", {"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}}
                )
            elif self._image == "noshell":
                self._report_sidecars_crash()
            else:
                self._run_containers(folder)
            while self._is_wanted():
                pass
            self._api("DELETE", self._path, {"gracePeriodSeconds": 0})

    def _run_containers(self, folder):
        *sidecars, main = self._start_containers(folder)
        try:
            self._report("Running", {"running": {"startedAt": main.started_at}})
            is_evicted = self._image == "evicted"
            while self._is_wanted() and main.process.poll() is None and not (is_evicted and main.lines):
                pass
            deadline = time.monotonic() + self._grace_seconds
            if self._image == "stubborn":
                _wait(main, deadline)
            ended = {"startedAt": main.started_at, "finishedAt": stamp(), "exitCode": main.stop(signal.SIGKILL)}
            ended |= {"exitCode": 137, "reason": "OOMKilled"} if self._image == "oom" else {}
            eviction = {"reason": "Evicted", "message": "The node was low on resource: memory."} if is_evicted else {}
            self._report("Running", {"terminated": ended}, **eviction)
            for sidecar in sidecars:
                sidecar.process.terminate()
                _wait(sidecar, deadline)
        finally:
            for container in (main, *sidecars):
                container.stop(signal.SIGKILL)
        self._report("Failed" if ended["exitCode"] else "Succeeded", {"terminated": ended})

    def _start_containers(self, folder):
        pod = self._pod
        scratch = [volume["name"] for volume in pod["spec"].get("volumes", ()) if "emptyDir" in volume]
        volumes = {name: tempfile.mkdtemp(dir=folder) for name in scratch}
        for spec in (*pod["spec"].get("initContainers", ()), self._main):
            container = self._kubelet.containers[pod["metadata"]["name"], spec["name"]] = Container(spec, pod, volumes)
            while spec.get("restartPolicy") and not container.lines:
                time.sleep(0.01)
            yield container

    def _report_sidecars_crash(self):
        crash = {"terminated": {"exitCode": 128, "reason": "StartError", "message": NO_SHELL}}
        sidecar = self._status_of("gpulake-output", {"waiting": {"reason": "RunContainerError"}}) | {"lastState": crash}
        self._report("Pending", {"waiting": {"reason": "PodInitializing"}}, initContainerStatuses=[sidecar])

    def _report(self, phase, state, **more):
        status = {"phase": phase, "hostIP": "127.0.0.1", "podIP": "127.0.0.1"}
        status["containerStatuses"] = [self._status_of(self._main["name"], state)]
        self._api("PATCH", f"{self._path}/status", {"status": status | more})

    def _status_of(self, name, state):
        image = {"image": self._image, "imageID": f"{self._image}@{DIGEST}"}
        return {"name": name, "state": state, "ready": False, "restartCount": 0} | image

    def _is_wanted(self):
        """The grace period is that of the first deletion. A later one does not shorten it."""
        time.sleep(0.1)
        metadata = self._api("GET", self._path)["metadata"]
        if "deletionTimestamp" in metadata and not self._is_deleted:
            self._is_deleted, self._grace_seconds = True, metadata["deletionGracePeriodSeconds"]
        return not self._is_deleted and not self._kubelet.over.is_set()


def _wait(container, deadline):
    with suppress(subprocess.TimeoutExpired):
        container.process.wait(deadline - time.monotonic())
