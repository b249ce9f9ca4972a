"""The Job launcher against a real API server, Job controller and scheduler, under the shipped RBAC."""

import signal

import pytest
import yaml

from gpulake.base.times import now, parse_time
from gpulake.demo import remote_write
from gpulake.tasks.launch.server import free_port
from tests.support.jobs import SPEED, configure, copied_log, manifest, shell, until_file
from tests.support.kubelet import DIGEST
from tests.support.kubernetes import JOBS, PODS, manifests
from tests.support.servers import ROOT
from tests.support.user import until


def ending(user, cluster):
    assert cluster.leftovers() == []
    return tuple(user.one("SELECT status, exit_code, reason FROM runs").values())


@pytest.mark.seam
def test_a_job_lands_its_log_results_times_and_image_and_nothing_of_this_machine(user, cluster, gpus):
    gpus("h100")
    script = 'echo "$NOTE"; printf \'{"speed": {{ n }}}\' > "$0/out.json"; sleep 2; printf last'
    resources = {"cpu": "1", "nvidia.com/mig-1g.10gb": "1"}
    configure(
        user, script, "runs", {"resources": resources}, params={"n": 7}, env={"NOTE": "$$ $(PATH)"}, results=SPEED
    )
    user("run")
    assert ending(user, cluster) == ("succeeded", 0, None)
    assert user("show", "latest", "--log").out == "$$ $(PATH)\nlast"
    assert user.pairs("SELECT metric, flag FROM results") == {"speed": None, "duration_seconds": "coarse_times"}
    assert user.one("SELECT value FROM results WHERE metric = 'speed'") == 7
    assert user.figures()["duration_seconds"] in range(2, 60)  # Kubernetes tells times in whole seconds.
    assert user.one("SELECT image, hardware FROM runs") == {"image": f"runs@{DIGEST}", "hardware": None}
    assert user.one("SELECT (SELECT count(*) FROM samples) + (SELECT count(*) FROM devices)") == 0
    (pod,) = cluster.kubelet.started
    assert pod["spec"]["containers"][0]["resources"] == {"requests": resources, "limits": resources}
    job = pod["metadata"]["labels"]["job-name"]
    assert user.one("SELECT job_id, nodes FROM runs") == {"job_id": f"bench/{job}", "nodes": '["node-1"]'}


@pytest.mark.parametrize(
    ("image", "script", "expected"),
    [
        ("runs", "echo bye; exit 3", ("failed", 3, "The command exited with code 3.")),
        (
            "oom",
            "echo bye",
            ("failed", 137, "The container ran out of memory and was killed (OOMKilled). Raise its limit of 1Gi."),
        ),
        (
            "evicted",
            "echo bye; sleep 60",
            ("failed", 137, "Its pod was evicted: The node was low on resource: memory."),
        ),
        ("runs", "echo bye; sleep 60", ("timed_out", None, "The command ran past its timeout of 4s.")),
    ],
)
def test_a_job_that_ends_badly_says_why_keeps_its_log_and_is_not_retried(user, cluster, image, script, expected):
    timeout = "4s" if expected[0] == "timed_out" else "10m"
    configure(user, script, image, {"resources": {"memory": "1Gi"}}, timeout=timeout)
    assert expected[2] in user("run", code=1).err
    assert ending(user, cluster) == expected
    assert user("show", "latest", "--log").out == "bye\n"
    assert len(cluster.kubelet.started) == 1


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        (
            {"resources": {"nvidia.com/gpu": "8"}},
            "unschedulable: 0/1 nodes are available: 1 Insufficient nvidia.com/gpu",
        ),
        ({"image": "unpullable"}, "ImagePullBackOff: Back-off pulling image."),
        ({"queue": "research"}, 'Kueue has not admitted it to the queue "research".'),
    ],
)
def test_a_job_that_never_starts_says_why_while_it_waits_and_when_it_gives_up(user, cluster, settings, why):
    configure(user, "true", kubernetes=settings | {"start_timeout": "4s"})
    assert user("run", code=1).err.count(why) == 2
    status, _, reason = ending(user, cluster)
    assert (status, user.figures()) == ("failed", {})
    assert reason.startswith("The Job did not start within 4s.")


def test_a_pod_that_admission_refuses_is_explained_from_the_jobs_events(user, cluster):
    benchmark = manifest(user, command=["true"])
    job = yaml.safe_load((user.folder / "job.yaml").read_text())
    job["spec"]["template"]["spec"]["serviceAccountName"] = "nobody"
    (user.folder / "job.yaml").write_text(yaml.safe_dump(job))
    user.configure(benchmarks={"b": {"kubernetes": benchmark["kubernetes"] | {"start_timeout": "4s"}}})
    assert 'serviceaccount "nobody" not found' in user("run", code=1).err


def test_a_manifests_own_deadline_times_the_run_out_and_the_log_outlives_the_pod(user, cluster):
    user.configure(
        benchmarks={"b": manifest(user, {"activeDeadlineSeconds": 5}, command=["sh", "-c", "echo hi; sleep 60"])}
    )
    user("run", code=1)
    assert ending(user, cluster)[::2] == ("timed_out", "The Job ran past its deadline of 5 s.")
    assert user("show", "latest", "--log").out == "hi\n"


def test_a_manifest_takes_parameters_as_text_and_may_have_several_pods(user, cluster):
    spec = {"parallelism": "{{ pods }}", "completions": "{{ pods }}", "completionMode": "Indexed"}
    benchmark = manifest(user, spec, command=["echo"], args=["{{ words }}"])
    user.configure(benchmarks={"b": benchmark | {"params": {"pods": 2, "words": 'a: "b"\n- $(PATH)'}}})
    user("run")
    assert ending(user, cluster) == ("succeeded", 0, None)
    logs = sorted(user.folder.glob("lake/logs/*/*/*/command*.log"))
    assert [log.read_text() for log in logs] == ['a: "b"\n- $(PATH)\n'] * 2


def test_cancelling_deletes_the_job_and_lands_the_run(user, cluster):
    configure(user, f"echo working; {until_file(user, 'never')}", repeats=3)
    process = user.start("run")
    until(lambda: copied_log(user))
    process.send_signal(signal.SIGINT)
    user.finish(process, code=1)
    assert ending(user, cluster) == ("cancelled", None, "Cancelled by SIGINT.")
    assert user("show", "latest", "--log").out == "working\n"


@pytest.mark.parametrize("spool", ["the same", pytest.param("another", marks=pytest.mark.real)])
def test_after_a_kill_the_next_run_reattaches_instead_of_launching_twice(user, cluster, monkeypatch, tmp_path, spool):
    configure(user, f"""echo one; {until_file(user, "go")}; echo '{{"speed": 5}}' > "$0/r.json\"""", results=SPEED)
    process = user.start("run")
    until((user.folder / "started").exists)
    process.kill()
    process.communicate()
    assert "`gpulake run Big_Model.v2` reattaches" in user("flush").err
    (job,) = cluster("GET", JOBS)["items"]
    (user.folder / "go").touch()
    if spool == "another":
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    assert "Reattaching to the Job" in user("run").err
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    user("flush")
    assert ending(user, cluster) == ("succeeded", 0, None)
    assert user.one("SELECT run_id FROM runs") == job["metadata"]["labels"]["gpulake/run-id"]
    assert (user.one("SELECT value FROM results WHERE metric = 'speed'"), len(cluster.kubelet.started)) == (5, 1)
    assert "Nothing waits" in user("flush").out


def test_a_job_that_another_gpulake_follows_is_waited_for_and_not_taken(user, cluster):
    configure(user, until_file(user, "go"))
    first = user.start("run")
    until((user.folder / "started").exists)
    second = user.start("run")
    assert "Waiting for the earlier Job" in second.stderr.readline()
    (user.folder / "go").touch()
    assert "Reattaching" not in user.finish(first).err + user.finish(second).err
    assert user.one("SELECT count(*) FROM runs WHERE status = 'succeeded'") == len(cluster.kubelet.started) == 2


def test_a_killed_run_whose_job_is_gone_lands_as_crashed(user, cluster):
    configure(user, until_file(user, "never"))
    process = user.start("run")
    until((user.folder / "started").exists)
    process.kill()
    process.communicate()
    cluster.clear()
    user("flush")
    assert ending(user, cluster)[0] == "crashed"


@pytest.mark.parametrize(("path", "why"), [(PODS, "Its pod was deleted while it ran"), (JOBS, "deleted its Job")])
def test_deleting_a_running_pod_or_job_fails_the_run(user, cluster, path, why):
    configure(user, f"echo hi; {until_file(user, 'never')}")
    process = user.start("run")
    until(lambda: any(user.folder.parent.glob("state/**/command.log")))
    cluster("DELETE", path, {"propagationPolicy": "Background"})
    assert why in user.finish(process, code=1).err
    assert until(lambda: not cluster.leftovers())


@pytest.mark.real
def test_after_ctrl_c_the_next_run_starts_only_once_the_old_pod_has_gone(user, cluster):
    pod, command = {"terminationGracePeriodSeconds": 200}, shell(f"echo hi; {until_file(user, 'go')}")
    user.configure(benchmarks={"old": manifest(user, pod=pod, image="stubborn", command=command)})
    process = user.start("run")
    until(lambda: copied_log(user))
    process.send_signal(signal.SIGINT)
    user.finish(process, code=1)
    configure(user, "true")
    process = user.start("run")
    assert any("Waiting for the earlier pod gpulake-old-" in line for line in process.stderr)
    assert len(cluster.kubelet.started) == 1
    (user.folder / "go").touch()
    user.finish(process)


def test_a_success_policy_makes_the_run_succeed_with_its_leader(user, cluster):
    spec = {"parallelism": 2, "completions": 2, "completionMode": "Indexed"}
    spec["successPolicy"] = {"rules": [{"succeededIndexes": "0"}]}
    script = """[ $JOB_COMPLETION_INDEX = 0 ] || sleep 99; sleep 1; echo '{"speed": 3}' > "$0/r.json\""""
    user.configure(benchmarks={"b": manifest(user, spec, command=shell(script)) | {"results": SPEED}})
    user("run")
    assert ending(user, cluster) == ("succeeded", 0, None)
    assert user.one("SELECT value FROM results WHERE metric = 'speed'") == 3


def test_an_image_without_a_shell_fails_at_once_and_says_what_to_set(user, cluster):
    configure(user, 'ls "$0"', "noshell")
    assert "set kubernetes.sidecar_image" in user("run", code=1).err
    assert '"sh": executable file not found' in ending(user, cluster)[2]


def test_the_sidecar_is_pulled_as_the_benchmarks_container_is(user, cluster):
    user.configure(benchmarks={"b": manifest(user, command=shell('ls "$0"'), imagePullPolicy="Never")})
    user("run")
    assert cluster.kubelet.started[0]["spec"]["initContainers"][0]["imagePullPolicy"] == "Never"


def test_restricted_pod_security_is_foreseen_by_doctor_fails_a_run_at_once_and_is_met_by_run_as_user(user, cluster):
    with cluster.pod_security(enforce="restricted"):
        configure(user, 'ls "$0"')
        assert "runAsNonRoot" in user("doctor", code=1).out
        assert "Set kubernetes.run_as_user" in user("run", code=1).err
        configure(user, 'ls "$0"', kubernetes={"run_as_user": 1234})
        user("doctor")
        user("run")


def test_a_namespace_that_only_warns_passes_doctor_for_whoever_can_tell(user, cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.admin_config))
    configure(user, "true")
    with cluster.pod_security(warn="restricted"):
        assert "Kubernetes accepts its Job" in user("doctor").out


def test_cpu_seconds_reach_from_the_containers_start_to_its_end_where_cadvisors_samples_do_not(
    user, cluster, prometheus
):
    config = {"prometheus": {"url": prometheus, "wait": "0s"}}
    configure(user, until_file(user, "go"), profiles=["cadvisor"], config=config)
    process = user.start("run")
    until((user.folder / "started").exists)
    pod = cluster.kubelet.started[0]["metadata"]["name"]
    started_at = parse_time(cluster.kubelet.container("benchmark").started_at)
    ts = [started_at + milliseconds for milliseconds in (2500, 5500, 8500)]
    labels = {"namespace": "bench", "pod": pod, "container": "benchmark"}
    half_a_core = [(at - started_at) / 2000 for at in ts]
    remote_write.write(prometheus, [(labels | {"__name__": "container_cpu_usage_seconds_total"}, ts, half_a_core)])
    until(lambda: now() > started_at + 9000)
    (user.folder / "go").touch()
    user.finish(process)
    figures = user.figures()
    assert figures["cpu_seconds"] == pytest.approx(figures["duration_seconds"] / 2, rel=0.01)
    assert user.one("SELECT flag FROM results WHERE metric = 'cpu_seconds'") in ("few_refreshes", "extrapolated")


def test_the_exporter_on_the_jobs_node_gives_direct_snapshots_of_the_jobs_gpu_alone(
    user, cluster, exporter, pod_resources
):
    def holders():
        jobs = [(pod["metadata"]["name"], "benchmark", ["GPU-standin-1"]) for pod in cluster.kubelet.started]
        return [("neighbour", "main", ["GPU-standin-0"]), *jobs]

    port = exporter("h100,h100", "--pod-resources", pod_resources(holders), "--interval", "200ms").rpartition(":")[2]
    configure(user, "sleep 6", scrape={"gpus": f"http://{{{{ host_ip }}}}:{port}"}, interval="300ms")
    user("run")
    assert user.one("SELECT hardware FROM runs") == "1x Stand-in H100"
    assert user.one("SELECT gpu_uuid FROM devices WHERE assigned") == "GPU-standin-1"
    assert user.figures()["gpu_memory_peak_bytes"] == 2 << 30
    assert user.figures()["gpu_power_mean_watts"] == pytest.approx(200, rel=0.1)
    assert user.one("SELECT count(*) FROM results WHERE flag = 'few_refreshes'") == 0


def test_profiles_are_narrowed_to_the_jobs_pod_and_node(user, cluster, prometheus):
    configure(
        user,
        f"sleep 2; {until_file(user, 'go')}",
        profiles=["cadvisor", "node"],
        config={"prometheus": {"url": prometheus}},
    )
    process = user.start("run")
    pod = until(lambda: cluster.kubelet.started)[0]["metadata"]["name"]
    ts = range(now() - 20_000, now() + 60_000, 500)
    memory = {"__name__": "container_memory_working_set_bytes", "namespace": "bench"}
    series = [
        (memory | {"pod": name, "container": container}, ts, [size] * len(ts))
        for name, container, size in (
            (pod, "benchmark", 100),
            (pod, "gpulake-output", 5),
            (f"{pod}x", "benchmark", 900),
        )
    ]
    series += [
        ({"__name__": "node_memory_MemTotal_bytes", "instance": f"{host}:9100"}, ts, [1] * len(ts))
        for host in ("node-1", "node-2")
    ]
    remote_write.write(prometheus, series)
    (user.folder / "go").touch()
    user.finish(process)
    assert user.figures()["memory_peak_bytes"] == 100
    assert user.one("SELECT list(DISTINCT node) FROM samples WHERE query = 'node_memory'") == ["node-1"]


def test_what_the_api_refuses_is_said_in_its_words(user, cluster):
    configure(user, "true", kubernetes={"resources": {"cpu": "lots"}})
    assert "quantities must match" in user("doctor", code=1).out
    assert "quantities must match" in user("run", code=1).err
    assert ending(user, cluster)[0] == "failed"
    configure(user, "true", kubernetes={"namespace": "gpulake"})
    assert "rbac.yaml has the rights it needs" in user("run", code=1).err


def test_an_unreachable_cluster_does_not_keep_other_benchmarks_from_running(user, cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig("off", "t", f"https://127.0.0.1:{free_port()}")))
    user.configure(
        benchmarks={"far": {"command": ["true"], "kubernetes": {"image": "i"}}, "near": {"command": ["true"]}}
    )
    assert "Cannot reach Kubernetes" in user("run", code=1).err
    assert user.one("SELECT benchmark FROM runs") == "near"


def test_one_service_of_the_compose_file_builds_the_image_that_the_others_use():
    services = yaml.safe_load((ROOT / "deployments/compose.yaml").read_text())["services"]
    ours = {name: service for name, service in services.items() if service["image"] == "gpulake"}
    assert [name for name, service in ours.items() if "build" in service] == ["prefect"]
    assert {service["pull_policy"] for service in ours.values() if "build" not in service} == {"never"}


def test_every_shipped_manifest_passes_a_server_side_dry_run(cluster):
    kinds = []
    for one in manifests():
        one["metadata"]["name"] += "-again"
        kinds.append(cluster.create(one, dryRun="All")["kind"])
    assert {"Role", "Deployment", "DaemonSet", "ConfigMap"} <= set(kinds)


@pytest.mark.parametrize(
    ("benchmark", "text", "words"),
    [
        ({"kubernetes": {"manifest": "job.yaml"}}, "kind: Pod", "must hold one Job"),
        ({"kubernetes": {"manifest": "job.yaml"}}, "image: {{ x }}", "needs quotes"),
        ({"kubernetes": {"manifest": "none.yaml"}}, "", "Cannot read"),
        ({"kubernetes": {"manifest": "job.yaml"}, "command": ["x"]}, "", "A manifest has its own command"),
        ({"kubernetes": {"image": "i"}}, "", "needs a `command`"),
        ({"kubernetes": {"image": "i"}, "command": ["x"], "require": ["nvml"]}, "", 'has no source "nvml"'),
        ({"kubernetes": {"image": "i"}, "command": ["x"], "results": {"path": "r.json"}}, "", "is copied back"),
        ({"kubernetes": {"image": "i"}, "command": ["x"]}, "", "Check KUBECONFIG"),
    ],
)
def test_a_wrong_job_is_refused_before_anything_starts(user, benchmark, text, words):
    (user.folder / "job.yaml").write_text(text)
    user.configure(benchmarks={"b": benchmark})
    assert words in user("run", code=2).err
