import gc
import json
import os
import sys
import uuid
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from gpulake.demo.programs import MissingProgramError, programs_folder
from gpulake.tasks.engine.api import QUIET_PREFECT
from gpulake.tasks.launch.server import free_port
from tests.support import browser as chromium
from tests.support import http, kubernetes, servers
from tests.support import pod_resources as pod_resources_socket
from tests.support.prefect_api import Api
from tests.support.slurm import slurm_cluster
from tests.support.user import User

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

OUTSIDE_SETTINGS = (
    "GITHUB_",
    "CI_",
    "BUILDKITE_",
    "CIRCLE_",
    "BRANCH_NAME",
    "CHANGE_",
    "SYSTEM_PULLREQUEST_",
    "BITBUCKET_",
    "TRAVIS_",
    "DRONE_",
    "PULL_NUMBER",
    "GIT_",
    "AWS_",
    "PREFECT_",
    "CUDA_",
    "KUBE",
    "SLURM",
    "SBATCH_",
    "FORCE_COLOR",
)
SLOW_FIXTURES = {"prometheus", "start_prometheus", "minio", "prefect", "cluster", "slurm", "browser"}
# Workers take files in turn. These go first, so that none is left with a long one at the end.
LONGEST_FILES = {
    "test_advise.py",
    "test_deploy.py",
    "test_end_to_end.py",
    "test_faults.py",
    "test_guides.py",
    "test_install.py",
    "test_kubernetes.py",
    "test_kubernetes_files.py",
    "test_serve.py",
    "test_slurm.py",
    "test_slurm_accounting.py",
    "test_warehouses.py",
}


def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection walks through every library that the tests import.


@contextmanager
def skipped_if_missing():
    try:
        yield
    except MissingProgramError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup():
    with skipped_if_missing():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call():
    with skipped_if_missing():
        return (yield)


@pytest.fixture(autouse=True, scope="session")
def _no_outside_world(tmp_path_factory):
    """No test sees the developer's own S3, Prefect, cluster or proxy, or asks a metadata address."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(OUTSIDE_SETTINGS)]:
            patch.delenv(name)
        nowhere = str(tmp_path_factory.mktemp("home"))
        own = {"PREFECT_HOME": nowhere, "AWS_CONFIG_FILE": f"{nowhere}/aws", "AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
        own["GPULAKE_PROGRAMS"] = str(programs_folder())  # Each test has a cache of its own, and these are shared.
        own["KUBECONFIG"] = f"{nowhere}/kubeconfig"
        for name, value in (servers.S3_ENVIRONMENT | QUIET_PREFECT | own | {"no_proxy": "127.0.0.1,localhost"}).items():
            patch.setenv(name, value)
        yield


@pytest.fixture
def user(tmp_path, monkeypatch):
    """gpulake in an empty folder, with a spool and a machine lock of its own."""
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("GPULAKE_LOCK", str(tmp_path / "lock"))
    return User(folder)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_prometheus(stack, tmp_path):
    def start(*flags, **options):
        return stack.enter_context(servers.prometheus(tmp_path / f"prometheus-{uuid.uuid4().hex}", *flags, **options))

    return start


@pytest.fixture
def prometheus(start_prometheus):
    return start_prometheus()


@pytest.fixture
def proxy_to(stack):
    def start(upstream):
        proxy = http.Proxy(upstream)
        proxy.url = stack.enter_context(http.serve(proxy))
        return proxy

    return start


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as url:
        yield url


@pytest.fixture
def s3(minio, monkeypatch):
    """An empty bucket: `s3.lake` is a lake's address in it."""
    import s3fs

    monkeypatch.setenv("AWS_ENDPOINT_URL", minio)
    filesystem = s3fs.S3FileSystem(endpoint_url=minio, skip_instance_cache=True, use_listings_cache=False)
    filesystem.mkdir(bucket := f"test-{uuid.uuid4().hex[:12]}")
    filesystem.lake = f"s3://{bucket}/lake"
    return filesystem


@pytest.fixture(scope="session")
def prefect(tmp_path_factory):
    with servers.prefect(tmp_path_factory.mktemp("prefect")) as url:
        yield url


@pytest.fixture(scope="session")
def standin_driver(tmp_path_factory):
    return servers.build_standin_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def gpus(standin_driver, tmp_path, monkeypatch):
    """Call it with the cards to pretend. It returns the file whose appearance starts their faults."""

    def install(cards):
        monkeypatch.setenv("LD_LIBRARY_PATH", str(standin_driver), prepend=os.pathsep)
        monkeypatch.setenv("STANDIN_GPUS", cards)
        monkeypatch.setenv("STANDIN_TRIGGER", str(tmp_path / "trigger"))
        return tmp_path / "trigger"

    return install


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    """It starts in seconds, and would take a tenth of a core from later tests."""
    with kubernetes.control_plane(tmp_path_factory.mktemp("kubernetes")) as started, kubernetes.standin_node(started):
        yield started


@pytest.fixture
def cluster(control_plane, monkeypatch):
    """Commands act as the shipped service account, under the shipped RBAC."""
    monkeypatch.setenv("KUBECONFIG", str(control_plane.worker_config))
    control_plane.kubelet.reset()
    yield control_plane
    control_plane.clear()


@pytest.fixture(scope="module")
def slurm_controller():
    with slurm_cluster() as started:
        yield started


@pytest.fixture
def slurm(slurm_controller, monkeypatch):
    """Commands run as on its login node."""
    for name, value in slurm_controller.variables.items():
        monkeypatch.setenv(name, value)
    yield slurm_controller
    slurm_controller.clear()


@pytest.fixture
def browser():
    """A page of Chromium that can reach loopback alone."""
    with chromium.page() as page:
        yield page


@pytest.fixture
def exporter(user, gpus, stack):
    """Call it with the cards to pretend, if any, and flags. It returns the address of the metrics."""

    def start(cards, *flags):
        start.trigger = cards and gpus(cards)
        process = stack.enter_context(user.start("exporter", "--listen", f"127.0.0.1:{free_port()}", *flags))
        stack.callback(process.terminate)
        said = process.stdout.readline()
        assert said, process.stderr.read()
        return said.split()[-1]

    return start


@pytest.fixture
def pod_resources(stack):
    return lambda holders: stack.enter_context(pod_resources_socket.pod_resources(holders))


@pytest.fixture
def api(prefect, monkeypatch, stack):
    """Points commands at the Prefect server."""
    monkeypatch.setenv("PREFECT_API_URL", prefect)
    if settings := sys.modules.get("prefect.settings"):  # It has read its variables, for an earlier test.
        stack.enter_context(settings.temporary_settings({settings.PREFECT_API_URL: prefect}))
    return Api(prefect)


@pytest.fixture
def webhook(stack):
    """`webhook.messages` has the JSON that was posted to `webhook.url`."""
    hook = SimpleNamespace(messages=[])
    hook.url = stack.enter_context(
        http.serve(lambda asked: hook.messages.append(json.loads(asked.body)) or http.Answer(""))
    )
    return hook


@pytest.fixture
def store(user, s3, minio, proxy_to, monkeypatch):
    """MinIO behind a proxy that can be made to fail."""
    proxy = proxy_to(minio)
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
    user.configure(lake=s3.lake)
    return proxy
