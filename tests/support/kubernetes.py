"""A real Kubernetes control plane on loopback: etcd, API server, controllers and scheduler."""

import base64
import json
import secrets
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import requests
import trustme
import yaml

from gpulake.tasks.launch.local import ProcessTree
from gpulake.tasks.launch.server import free_port, serving
from tests.support.kubelet import Kubelet
from tests.support.servers import ROOT, conda_program
from tests.support.user import until

JOBS, PODS = "/apis/batch/v1/namespaces/bench/jobs", "/api/v1/namespaces/bench/pods"
NODE = {"cpu": "8", "memory": "32Gi", "pods": "110", "nvidia.com/gpu": "2", "nvidia.com/mig-1g.10gb": "7"}


def manifests(pattern="*.yaml"):
    return [
        one
        for path in sorted(ROOT.glob(f"deployments/kubernetes/{pattern}"))
        for one in yaml.safe_load_all(path.read_text())
    ]


class ControlPlane:
    def __init__(self, folder, address):
        self.folder, self.port, self._token = folder, free_port(), secrets.token_hex(8)
        self.url, self.ca = f"https://{address}:{self.port}", trustme.CA()
        self.ca.cert_pem.write_to_path(folder / "ca.pem")
        self.ca.issue_cert(address).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.write_to_path(folder / "accounts.pem")
        (folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        self.admin_config = self.kubeconfig("admin", self._token)

    def __call__(self, method, path, body=None, **query):
        """A request as the administrator."""
        patch = "strategic-merge-patch" if "/deployments/" in path else "merge-patch"
        kind = f"application/{patch}+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        answer = requests.request(
            method, self.url + path, json=body, params=query, headers=headers, verify=self.folder / "ca.pem", timeout=30
        )
        if not answer.ok:
            raise requests.HTTPError(answer.text)
        return answer.json()

    def create(self, manifest, **query):
        group = "/api/v1" if manifest["apiVersion"] == "v1" else f"/apis/{manifest['apiVersion']}"
        kind = next(one for one in self("GET", group)["resources"] if one["kind"] == manifest["kind"])
        within = f"/namespaces/{manifest['metadata'].get('namespace', 'default')}" if kind["namespaced"] else ""
        return self("POST", f"{group}{within}/{kind['name']}", manifest, fieldValidation="Strict", **query)

    def kubeconfig(self, name, token, url=None):
        authority = base64.b64encode(self.ca.cert_pem.bytes()).decode()
        cluster = {"server": url or self.url, "certificate-authority-data": authority}
        config = {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": "bench"}}],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
        }
        (file := self.folder / f"{name}.kubeconfig").write_text(json.dumps(config))
        return file

    def token_of(self, account):
        return self("POST", f"/api/v1/namespaces/gpulake/serviceaccounts/{account}/token", {})["status"]["token"]

    def first_release_config(self):
        """Credentials with the rights of the first release's rbac.yaml, which had neither exec nor deleting pods."""
        for manifest in yaml.safe_load_all((ROOT / "tests/fixtures/first-rbac.yaml").read_text()):
            with suppress(requests.HTTPError):  # It is there already.
                self.create(manifest)
        return self.kubeconfig("first", self.token_of("first-worker"))

    @contextmanager
    def pod_security(self, **levels):
        """Of the namespace `bench`, by mode."""
        labels = {f"pod-security.kubernetes.io/{mode}": level for mode, level in levels.items()}
        self("PATCH", "/api/v1/namespaces/bench", {"metadata": {"labels": labels}})
        try:
            yield
        finally:
            self("PATCH", "/api/v1/namespaces/bench", {"metadata": {"labels": dict.fromkeys(labels)}})

    def leftovers(self):
        return [one["metadata"]["name"] for path in (JOBS, PODS) for one in self("GET", path)["items"]]

    def clear(self):
        self("DELETE", JOBS, {"propagationPolicy": "Background"})
        self("DELETE", PODS, {"gracePeriodSeconds": 1})
        until(lambda: not self.leftovers())


@contextmanager
def control_plane(folder, address="127.0.0.1", controllers=()):
    """It has no node yet."""
    programs, plane = Path(conda_program("kube-apiserver", "kubernetes-server")).parent, ControlPlane(folder, address)
    client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = {"listen-client-urls": client, "advertise-client-urls": client, "listen-peer-urls": peer}
    etcd |= {"initial-advertise-peer-urls": peer, "initial-cluster": f"default={peer}", "unsafe-no-fsync": "true"}
    apiserver = {
        "etcd-servers": client,
        "bind-address": address,
        "advertise-address": address,
        "secure-port": plane.port,
        "endpoint-reconciler-type": "none",
        "tls-cert-file": "server.pem",
        "tls-private-key-file": "server.pem",
        "token-auth-file": "tokens.csv",
        "authorization-mode": "RBAC",
        "service-cluster-ip-range": "10.0.0.0/24",
        "service-account-issuer": plane.url,
        "service-account-key-file": "accounts.pem",
        "service-account-signing-key-file": "accounts.pem",
        "kubelet-preferred-address-types": "InternalIP",
        "disable-admission-plugins": "TaintNodesByCondition",
    }
    member = {"kubeconfig": plane.admin_config, "secure-port": 0, "leader-elect": "false"}

    def start(program, flags):
        tree = stack.enter_context(closing(ProcessTree()))
        tree.start([str(programs / program), *_flags(flags)], {}, folder, folder / f"{program}.log")

    def has(path):
        with suppress(requests.RequestException):
            return plane("GET", path)

    with ExitStack() as stack:
        stack.enter_context(serving([conda_program("etcd", "etcd"), *_flags(etcd)], f"{client}/health", folder))
        start("kube-apiserver", apiserver)
        until(lambda: has("/api/v1/namespaces/default"))
        controllers = ",".join(["job", "serviceaccount", "garbagecollector", "resourcequota", *controllers])
        start("kube-controller-manager", member | {"controllers": controllers, "root-ca-file": "ca.pem"})
        start("kube-scheduler", member)
        for manifest in (*manifests("namespaces.yaml"), *manifests("rbac.yaml")):
            plane.create(manifest)
        until(lambda: has("/api/v1/namespaces/bench/serviceaccounts/default"))
        plane.worker_config = plane.kubeconfig("worker", plane.token_of("gpulake-worker"))
        yield plane


@contextmanager
def standin_node(plane):
    plane.kubelet = Kubelet(plane)
    with plane.kubelet.running() as port:
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
            "capacity": NODE,
            "allocatable": NODE,
        }
        plane.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-1"}, "status": status})
        yield


def _flags(settings):
    return [f"--{name}={value}" for name, value in settings.items()]
