"""Jobs on a real kubelet, containerd and runc. `make real-node` runs these; each takes a minute or so."""

import hashlib
import re
import signal
import time
from contextlib import suppress

import pytest
import requests
import yaml

from tests.real.node.gpulake_image import NAME as IMAGE
from tests.real.node.guest import GUEST, in_guest, real_node
from tests.support.kubernetes import PODS, manifests
from tests.support.user import until

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]

SPEED = {"reader": "json", "metrics": {"speed": "speed"}, "path": "{{ output_dir }}/speed.json"}
RESULT = "json {{output_dir}}/speed.json"


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    with real_node(tmp_path_factory.mktemp("node")) as plane:
        yield plane


@pytest.fixture
def node(control_plane, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(control_plane.worker_config))
    yield control_plane
    control_plane.clear()


def configure(user, steps, image="gnu", kubernetes=None, config=None, **benchmark):
    command = ["work", *steps.split()] if isinstance(steps, str) else steps
    job = {"command": command, "kubernetes": {"image": f"localhost/{image}:1"} | (kubernetes or {})}
    results = {"results": SPEED} if "speed.json" in " ".join(command) else {}
    user.configure(benchmarks={"b": job | results | benchmark}, **config or {})


def configure_manifest(user, command, spec):
    container = {"name": "main", "image": "localhost/gnu:1", "command": command}
    job = {"apiVersion": "batch/v1", "kind": "Job", "spec": spec | {"template": {"spec": {"containers": [container]}}}}
    (user.folder / "job.yaml").write_text(yaml.safe_dump(job))
    user.configure(benchmarks={"b": {"kubernetes": {"manifest": "job.yaml"}, "results": SPEED}})


def speed(user):
    return user.one("SELECT max(value) FROM results WHERE metric = 'speed'")


def line_numbers(user):
    return [int(number) for number in re.findall(r"(?m)^(\d{8}) 0{1014}$", user("show", "latest", "--log").out)]


def copied_bytes(user):
    return sum(path.stat().st_size for path in user.folder.parent.glob("state/**/command.log"))


@pytest.mark.parametrize(
    ("image", "kubernetes"),
    [("gnu", {}), ("busybox", {}), ("nonroot", {}), ("noshell", {"sidecar_image": "localhost/busybox:1"})],
)
def test_a_result_comes_back_from_each_kind_of_image(user, node, image, kubernetes):
    configure(user, f"text {{{{output_dir}}}}/rows.txt 100 {RESULT}", image, kubernetes)
    user("run")
    assert (speed(user), user.one("SELECT notes FROM runs"), node.leftovers()) == (42, "[]", [])
    user("get", "latest", "back")
    assert (user.folder / "back/output/rows.txt").stat().st_size == 100 << 10


@pytest.mark.parametrize(
    ("steps", "settings", "status", "words"),
    [
        (f"{RESULT} exit 3", {}, "failed", "exited with code 3"),
        (
            f"{RESULT} sleep 2 hold 300",
            {"kubernetes": {"resources": {"memory": "64Mi"}}},
            "failed",
            "ran out of memory",
        ),
        (f"{RESULT} sleep 600", {"timeout": "10s"}, "timed_out", "timeout of 10s"),
    ],
)
def test_a_job_that_ends_badly_says_why_and_brings_what_it_had_written(user, node, steps, settings, status, words):
    configure(user, steps, **settings)
    began = time.monotonic()
    assert words in user("run", code=1).err
    assert (user.one("SELECT status FROM runs"), speed(user), node.leftovers()) == (status, 42, [])
    assert time.monotonic() - began < 130, "it was given the sidecar's long grace period"


def test_an_evicted_pod_fails_its_run(user, node):
    configure(user, "random /blob 4096 sleep 300", kubernetes={"resources": {"ephemeral-storage": "1Mi"}})
    assert "Its pod was evicted" in user("run", code=1).err


@pytest.mark.real
def test_hundreds_of_megabytes_come_home_whole(user, node):
    steps = f"text {{{{output_dir}}}}/rows.txt 307200 random {{{{output_dir}}}}/blob 16384 {RESULT}"
    configure(user, steps, kubernetes={"output_timeout": "10m"}, keep_output="400MiB")
    user("run")
    user("get", "latest", "back")
    expected = hashlib.sha256(b"".join(b"%08d %01014d\n" % (number, 0) for number in range(307200)))
    assert hashlib.sha256((user.folder / "back/output/rows.txt").read_bytes()).digest() == expected.digest()
    assert ((user.folder / "back/output/blob").stat().st_size, speed(user)) == (16 << 20, 42)


def test_under_the_first_releases_rights_the_small_files_come_though_the_large_do_not(user, node, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(node.first_release_config()))
    configure(user, f"random {{{{output_dir}}}}/large 8000 {RESULT}", "busybox")
    user("run")
    assert speed(user) == 42
    assert "Apply deployments/kubernetes/rbac.yaml" in user.one("SELECT notes FROM runs")


def test_a_log_channel_that_is_nearly_full_is_not_rotated(user, node, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(node.first_release_config()))
    command = ["work", "random", "{{ output_dir }}/blob", "6000", "json", "{{ output_dir }}/speed.json"]
    configure_manifest(user, command, {})
    job = yaml.safe_load((user.folder / "job.yaml").read_text())
    job["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 200  # Emulation makes gzip slow.
    (user.folder / "job.yaml").write_text(yaml.safe_dump(job))
    user("run")
    user("get", "latest", "back")
    assert ((user.folder / "back/output/blob").stat().st_size, speed(user)) == (6000 << 10, 42)


def test_a_file_that_the_sidecar_cannot_read_is_named_with_the_cause(user, node):
    configure(user, ["sh", "-c", f"umask 077; work {RESULT}"], "nonroot", {"sidecar_image": "localhost/gnu:1"})
    user("run")
    assert "speed.json: Cannot open: Permission denied" in user.one("SELECT notes FROM runs")


def test_an_image_without_a_shell_fails_at_once_and_says_what_to_set(user, node):
    configure(user, RESULT, "noshell")
    assert "set kubernetes.sidecar_image" in user("run", code=1).err


def test_a_restricted_namespace_runs_it_as_a_user(user, node):
    configure(user, RESULT, kubernetes={"run_as_user": 1234})
    with node.pod_security(enforce="restricted"):
        user("doctor")
        user("run")
    assert speed(user) == 42


def test_a_success_policy_ends_the_run_with_its_leader(user, node):
    script = f'[ "$JOB_COMPLETION_INDEX" = 0 ] && exec work sleep 5 {RESULT}; exec work sleep 600'
    spec = {"completionMode": "Indexed", "completions": 2, "parallelism": 2}
    configure_manifest(user, ["sh", "-c", script], spec | {"successPolicy": {"rules": [{"succeededIndexes": "0"}]}})
    user("run")
    assert (speed(user), node.leftovers()) == (42, [])


def test_a_log_that_is_rotated_while_it_is_followed_loses_no_line(user, node):
    configure(user, "lines 30000 500")
    user("run")
    assert (line_numbers(user), user.one("SELECT notes FROM runs")) == (list(range(30000)), "[]")


def test_a_reattach_keeps_the_lines_that_were_read_and_marks_those_that_were_rotated_away(user, node):
    configure(user, "lines 20000 400 sleep 15")
    process = user.start("run")
    until(lambda: copied_bytes(user) > 1 << 20)
    process.kill()
    process.communicate()
    (pod,) = node("GET", PODS)["items"]  # An earlier pod's rotated logs may still be there.
    until(lambda: ".log." in in_guest(f"ls -R /var/log/pods/*_{pod['metadata']['uid']}"), pause=2)
    user("run")
    numbers = line_numbers(user)
    assert (numbers[:1000], numbers[-1], len(set(numbers))) == (list(range(1000)), 19999, len(numbers))
    assert user("show", "latest", "--log").out.count("may be missing here") == 1
    assert "lines may be missing in 1 place" in user.one("SELECT notes FROM runs")


def test_a_node_east_of_utc_gives_every_line_after_a_reattach(user, node):
    assert "JST" in in_guest("date")
    configure(user, "lines 600 20")
    process = user.start("run")
    until(lambda: copied_bytes(user))
    process.kill()
    process.communicate()
    user("run")
    assert (line_numbers(user), user.one("SELECT notes FROM runs")) == (list(range(600)), "[]")


def test_after_ctrl_c_the_next_run_waits_for_the_old_pod(user, node):
    configure(user, "sleep 600")  # As process 1 it ignores SIGTERM, and has all of its grace period.
    process = user.start("run")
    until(lambda: copied_bytes(user))
    process.send_signal(signal.SIGINT)
    user.finish(process, code=1)
    (old,) = node("GET", PODS)["items"]
    configure(user, "sleep 1")
    assert f"Waiting for the earlier pod {old['metadata']['name']}" in user("run").err


def test_cpu_seconds_from_cadvisor_are_near_the_truth_or_flagged(user, node, start_prometheus):
    cadvisor = {
        "job_name": "cadvisor",
        "scrape_interval": "10s",
        "scheme": "https",
        "metrics_path": "/metrics/cadvisor",
    }
    cadvisor |= {"tls_config": {"insecure_skip_verify": True}, "static_configs": [{"targets": [f"{GUEST}:10250"]}]}
    prometheus = {"url": start_prometheus(config=yaml.safe_dump({"scrape_configs": [cadvisor]}))}
    size = {"resources": {"cpu": "500m", "memory": "400Mi"}}
    configure(user, "hold 200 burn 120", kubernetes=size, profiles=["cadvisor"], config={"prometheus": prometheus})
    user("run")
    truth = float(user("show", "latest", "--log").out.split()[-1])
    print(truth, user.one("SELECT value, flag, method FROM results WHERE metric = 'cpu_seconds'"))
    assert user.figures()["cpu_seconds"] == pytest.approx(truth, rel=0.05)
    assert user.figures()["memory_peak_bytes"] == pytest.approx(200 << 20, rel=0.05)


@pytest.mark.timeout(2400)  # Unpacking 1.3 GB takes the emulated machine many minutes.
def test_the_exporter_runs_from_the_dockerfiles_image_as_its_manifest_says(node):
    in_guest("ctr -n k8s.io images import /gpulake-image.tar", seconds=1700)
    (daemon_set,) = manifests("exporter.yaml")
    pod = daemon_set["spec"]["template"]["spec"]
    del pod["runtimeClassName"], pod["nodeSelector"]  # The node has no GPU.
    pod["containers"][0]["image"] = IMAGE
    del pod["containers"][0]["ports"][0]["hostPort"]  # Its network has no port mapping.
    node.create(daemon_set)

    def metrics():
        with suppress(requests.RequestException, KeyError, ValueError):
            (running,) = node("GET", "/api/v1/namespaces/gpulake/pods")["items"]
            return requests.get(f"http://{running['status']['podIP']}:9401/metrics", timeout=30).text

    assert "gpulake_" in until(metrics, seconds=600, pause=3)
