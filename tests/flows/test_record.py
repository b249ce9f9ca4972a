"""A run's window in Prometheus: its queries, their health, and a target in a shared cluster."""

import json
import threading

import numpy as np
import pytest
import requests

from gpulake.base.times import MINUTE, now
from gpulake.demo import remote_write
from tests.support.http import refusal
from tests.support.series import T0, iso
from tests.support.user import until

TS = np.arange(T0 - 5 * MINUTE, T0 + 15 * MINUTE + 1, 15_000)
SECONDS = (TS - T0) / 1000
RECORD = ["record", "--name", "b", "--start", iso(T0), "--end", iso(T0 + 10 * MINUTE)]
OURS, OTHERS = "llama-7d764666f9-x7k2p", ["llama-eval-5c9d8f7b6d-q8w2z", "trainer-0"]


def series(name, values, ts=TS, **labels):
    return ({"__name__": name} | labels, ts, np.broadcast_to(values, len(ts)))


def configure(user, url, **queries):
    user.configure(
        prometheus={"url": url, "retries": 0}, profiles={"p": {"queries": queries}}, collect={"profiles": ["p"]}
    )


def test_a_window_lands_once_with_raw_samples_and_escaped_parameters(user, prometheus):
    model = 'a"} or up{b="'
    remote_write.write(prometheus, [series("depth", SECONDS, TS + 7, model=model), series("depth", -1, model="other")])
    configure(user, prometheus, queue='depth{model="{{ model }}"}')
    user(*RECORD, "--set", f"model={model}")
    assert "in the lake already" in user(*RECORD, "--set", f"model={model}").out
    assert user.pairs("SELECT phase, list(epoch_ms(ts) - ? ORDER BY ts) FROM samples GROUP BY 1", T0 + 7) == {
        "before": [-30_000, -15_000],
        "measure": list(range(0, 600_000, 15_000)),
        "after": [600_000, 615_000],
    }
    assert user.one("SELECT window_from, hardware, quality FROM runs") == {
        "window_from": "given",
        "hardware": None,
        "quality": "complete",
    }


def test_one_failing_query_degrades_the_run_and_says_why_while_the_others_land(user, prometheus):
    remote_write.write(prometheus, [series("good", 1), series("dies", 1, TS[TS <= T0 + 4 * MINUTE])])
    configure(user, prometheus, good="good", broken="sum(good", absent="absent_metric", dies="dies")
    assert "unclosed left parenthesis" in user(*RECORD).out
    assert user.pairs("SELECT query, status FROM sources") == {
        "good": "ok",
        "broken": "failed",
        "absent": "empty",
        "dies": "partial",
    }
    assert user.one("SELECT coverage FROM sources WHERE query = 'dies'") == pytest.approx(0.4)
    assert user.one("SELECT quality FROM runs") == "degraded"


def test_a_record_that_got_nothing_can_be_tried_again(user, prometheus, proxy_to):
    remote_write.write(prometheus, [series("m", 1)])
    proxy = proxy_to(prometheus)
    proxy.fault = lambda _: refusal(503, "restarting")
    configure(user, proxy.url, m="m")
    assert "can be tried again" in user(*RECORD, code=1).err
    proxy.fault = None
    user(*RECORD)
    assert user.one("SELECT quality FROM runs") == "complete"


@pytest.mark.slow
@pytest.mark.parametrize(("require", "code"), [([], 0), (["prometheus"], 1)])
def test_a_prometheus_that_is_down_degrades_a_launched_run(user, require, code):
    benchmark = {"command": ["true"], "profiles": ["node"], "require": require}
    user.configure(prometheus={"url": "http://127.0.0.1:1", "retries": 0}, benchmarks={"b": benchmark})
    assert "Cannot reach Prometheus" in user("run", code=code).out
    assert user.one("SELECT status, quality FROM runs") == {"status": "succeeded", "quality": "degraded"}
    assert user.one("SELECT DISTINCT source FROM samples") == "host"


def test_a_run_waits_for_samples_that_arrive_late_and_says_so_if_they_do_not(user, prometheus, stack):
    def arrive_late():
        until((user.folder / "ran").exists)
        at = now() - 3000
        while not done.wait(0.05):
            if at < now() - 3000:
                remote_write.write(prometheus, [series("m", 1, np.array([at := at + 200]))])

    done = threading.Event()
    stack.callback(done.set)
    threading.Thread(target=arrive_late).start()
    for wait in ("60s", "1s"):
        benchmark = {"command": ["sh", "-c", "touch ran; sleep 1"], "profiles": ["p"]}
        user.configure(
            prometheus={"url": prometheus, "wait": wait},
            profiles={"p": {"queries": {"m": "m"}}},
            benchmarks={"b": benchmark},
        )
        user("run")
    patient, hasty = user.rows("SELECT status, coverage, detail FROM sources WHERE query = 'm' ORDER BY run_id")
    assert (patient["status"], patient["coverage"]) == ("ok", 1)
    assert (hasty["status"], "Raise prometheus.wait" in hasty["detail"]) == ("partial", True)


def test_counters_and_histograms_agree_with_prometheus(user, prometheus):
    chance = np.random.default_rng(4)
    bounds = ["0.05", "0.1", "0.5", "2.5", "+Inf"]
    counts = chance.poisson([30, 50, 80, 9, 1], (len(TS), 5)).cumsum(axis=1).cumsum(axis=0)
    counts[35:] -= counts[34]  # The server restarts.
    written = [series("wait_seconds_bucket", counts[:, index], le=bound) for index, bound in enumerate(bounds)]
    remote_write.write(prometheus, [*written, series("jobs_total", counts[:, 2])])
    configure(user, prometheus, all='{__name__=~"wait.*|jobs.*"}')
    user(*RECORD)

    def promql(query):
        answer = requests.get(f"{prometheus}/api/v1/query", {"query": query, "time": T0 / 1000 + 600}, timeout=30)
        return pytest.approx(float(answer.json()["data"]["result"][0]["value"][1]), rel=1e-9)

    # With a sample on each edge of the window, Prometheus has nothing to extrapolate.
    assert user.one("SELECT increase FROM summaries WHERE kind = 'counter'") == promql("increase(jobs_total[10m])")
    assert list(user.one("SELECT p50, p95, p99 FROM summaries WHERE kind = 'histogram'").values()) == [
        promql(f"histogram_quantile({quantile}, increase(wait_seconds_bucket[10m]))") for quantile in (0.5, 0.95, 0.99)
    ]


def cluster(with_kube_state):
    """Three pods, each on a node and a GPU of its own, labelled as the Helm charts' defaults do."""
    for index, pod in enumerate([OURS, *OTHERS]):
        node, times = f"node-{index}", 1 + 2 * index
        workload = {"namespace": "prod", "pod": pod, "container": "main"}
        gpu = {
            "UUID": f"GPU-{index}",
            "modelName": "NVIDIA-H100-80GB-HBM3",
            "Hostname": node,
            "pod": f"dcgm-exporter-{index}",
            "namespace": "gpu",
        }
        gpu |= {f"exported_{name}": value for name, value in workload.items()}
        yield series("DCGM_FI_DEV_POWER_USAGE", 200 * times, **gpu)
        yield series("DCGM_FI_DEV_FB_USED", 1024 * times, **gpu)
        yield series("DCGM_FI_DEV_FB_FREE", 8192 - 1024 * times, **gpu)
        yield series("vllm:generation_tokens_total", (SECONDS + 300) * 50 * times, **workload)
        yield series("container_memory_working_set_bytes", 99 * 2**30, namespace="prod", pod=pod)  # the pod's roll-up
        for endpoint in ("cadvisor", "resource"):
            yield series("container_cpu_usage_seconds_total", (SECONDS + 300) * 2 * times, path=endpoint, **workload)
            yield series("container_memory_working_set_bytes", 2**30 * times, path=endpoint, **workload)
        yield series("node_memory_MemTotal_bytes", 2**40 * times, instance=f"10.0.0.{index}:9100")
        yield series("node_uname_info", 1, instance=f"10.0.0.{index}:9100", nodename=node)
        if with_kube_state:
            about, parent = {"namespace": "prod", "pod": pod, "uid": str(index)}, pod.rpartition("-")[0]
            yield series("kube_pod_info", 1, node=node, **about)
            yield series(
                "kube_pod_labels", 1, label_app_kubernetes_io_name=pod[:7], label_team=f"team-{index}", **about
            )
            yield series(
                "kube_pod_owner",
                1,
                owner_kind="StatefulSet" if index == 2 else "ReplicaSet",
                owner_name=parent,
                **about,
            )
            if index < 2:
                yield series(
                    "kube_replicaset_owner",
                    1,
                    namespace="prod",
                    replicaset=parent,
                    owner_kind="Deployment",
                    owner_name=parent.rpartition("-")[0],
                )


@pytest.mark.parametrize(
    ("target", "with_kube_state"),
    [
        ({"namespace": "prod", "workload": "llama"}, True),
        ({"namespace": "prod", "workload": "llama"}, False),
        ({"labels": {"app.kubernetes.io/name": OURS[:7]}}, True),
        ({"labels": {"pod": OURS}}, False),
    ],
)
def test_a_target_is_billed_for_its_own_pods_nodes_and_gpus_alone(user, prometheus, target, with_kube_state):
    remote_write.write(prometheus, list(cluster(with_kube_state)))
    benchmark = {"command": ["true"], "target": target, "profiles": ["node", "dcgm", "cadvisor", "vllm"]}
    user.configure(prometheus={"url": prometheus}, benchmarks={"b": benchmark})
    user(*RECORD)
    assert user.figures() == pytest.approx(
        {
            "duration_seconds": 600,
            "cpu_seconds": 1200,
            "memory_peak_bytes": 2**30,
            "gpu_memory_peak_bytes": 2**30,
            "gpu_power_mean_watts": 200,
            "gpu_energy_joules": 120_000,
            "tokens_per_joule": 0.25,
        }
    )
    assert user.one("SELECT hardware FROM runs") == "1x NVIDIA H100 80GB HBM3"
    assert user.one("SELECT gpu_uuid, memory_bytes FROM devices") == {"gpu_uuid": "GPU-0", "memory_bytes": 2**33}
    assert user.one("SELECT DISTINCT pod FROM samples WHERE pod IS NOT NULL") == OURS
    assert user.one("SELECT max_value FROM summaries WHERE signal = 'node_memory_total_bytes'") == 2**40
    assert user.one("SELECT count(*) = count(DISTINCT (query, series_id, ts)) FROM samples")


@pytest.mark.slow
def test_the_load_generators_machine_is_not_billed_to_a_target(user, gpus):
    gpus("h100")
    user.configure(benchmarks={"b": {"command": ["sleep", "1"], "target": {"namespace": "prod", "workload": "llama"}}})
    user("run")
    assert (list(user.figures()), user.one("SELECT hardware FROM runs"), user.rows("FROM devices")) == (
        ["duration_seconds"],
        None,
        [],
    )


@pytest.mark.parametrize("with_kube_state", [True, False])
def test_fleet_usage_is_grouped_under_workloads_and_their_owners(user, prometheus, with_kube_state):
    remote_write.write(prometheus, list(cluster(with_kube_state)))
    user.configure(prometheus={"url": prometheus}, owner_labels=["team"], collect={"profiles": ["dcgm", "kube-state"]})
    user("collect", "--start", iso(T0), "--end", iso(T0 + 1))
    rows = user.rows(
        "SELECT workload, workload_kind, team, sum(mean_value * seconds) / 900 AS watts FROM workload_usage "
        "WHERE signal = 'gpu_power_watts' GROUP BY ALL ORDER BY ALL"
    )
    assert [(row["workload"], row["watts"]) for row in rows] == [("llama", 200), ("llama-eval", 600), ("trainer", 1000)]
    owners = [("Deployment", "team-0"), ("Deployment", "team-1"), ("StatefulSet", "team-2")]
    assert [(row["workload_kind"], row["team"]) for row in rows] == (owners if with_kube_state else [(None, None)] * 3)


def test_init_offers_the_profiles_that_exist_and_doctor_says_what_is_missing(user, prometheus):
    remote_write.write(prometheus, [(labels, [now() - 5000], [1]) for labels, _, _ in cluster(True)])
    assert "cadvisor, dcgm, kube-state, node, vllm." in user("init", "--prometheus", prometheus).out
    checks = {check["name"]: check for check in json.loads(user("doctor", "--format", "json").out)}
    assert (checks["query dcgm.gpu_memory"]["status"], checks["query dcgm.gpu_memory"]["detail"]) == ("ok", "6 series.")
    assert checks["query vllm.vllm_cache"]["status"] == "warning"
    assert "memory that vLLM needs" in checks["query vllm.vllm_cache"]["detail"]
    configure(user, prometheus, broken="sum(up")
    assert "unclosed left parenthesis" in user("doctor", code=1).out
