"""The Slurm launcher against a real controller and two real nodes, with no accounting database."""

import shutil
import signal
import sys

import pytest

from gpulake.base.times import now
from gpulake.demo import remote_write
from gpulake.schemas.config.file import load_config
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.launch.server import free_port
from gpulake.tasks.report.html.timelines.lines import read_timeline
from tests.support.jobs import SPEED, kill, shell, until_file
from tests.support.servers import ROOT
from tests.support.standin_job import SCENE_BYTES
from tests.support.user import python, until

RESULT = """echo '{"speed": 7}' > "$0/r.json\""""
BURN = "import time\nheld = bytearray(b'x') * (100 << 20)\nwhile time.process_time() < 1.5: pass\ntime.sleep(1)"


def configure(user, command, slurm=None, config=None, **benchmark):
    job = {"command": shell(command) if isinstance(command, str) else command, "slurm": slurm or {"partition": "gpu"}}
    user.configure(benchmarks={"train": job | benchmark}, **config or {})


def start(user, script="", **settings):
    """Returns gpulake's process once the command runs. It ends when the file `go` appears."""
    configure(user, f"echo working; {until_file(user, 'go')}; {script}", **settings)
    process = user.start("run")
    until((user.folder / "started").exists)
    return process


def newest_job(slurm):
    return max(slurm.jobs(), key=int)


def ending(user):
    assert list(user.folder.parent.glob("state/gpulake/s*/*")) == []
    return tuple(user.one("SELECT status, reason FROM runs").values())


@pytest.mark.seam
def test_a_job_lands_its_results_its_id_its_node_and_its_own_gpu_alone(user, slurm, gpus, monkeypatch):
    gpus("h100,h100")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")  # the login node's
    slurm.occupy("--nodelist=node1", "--gres=gpu:1")
    settings = {"partition": "gpu", "account": "lab", "gres": "gpu:{{ gpus }}", "time": "90s", "nodes": 1}
    settings["options"] = ["--nodelist=node1", "--mem=2G", "--cpus-per-task=2"]
    prices = {"advise": {"prices": {"gpu": 3.6, "cpu": 1.8, "memory": 0.9}}}
    script = f"echo $CUDA_VISIBLE_DEVICES; sleep 2; {RESULT}"
    configure(user, script, settings, prices, params={"gpus": 1}, results=SPEED, interval="200ms")
    user("run")

    job = newest_job(slurm)
    assert ending(user) == ("succeeded", None)
    assert slurm("squeue", "-h", "-t", "all", "-j", job, "-o", "%T %a %l %m") == "COMPLETED lab 2:00 2G"
    expected = {"job_id": job, "nodes": '["node1"]', "hardware": "1x Stand-in H100", "quality": "complete"}
    assert user.one("SELECT job_id, nodes, hardware, quality FROM runs") == expected
    assert user("show", "latest", "--log").out == "1\n"
    assert user.one("SELECT value FROM results WHERE metric = 'speed'") == 7
    assert user.pairs("SELECT DISTINCT gpu_uuid, node FROM samples") == {"GPU-standin-1": "node1", None: "node1"}
    figures = user.figures()
    assert (figures["gpu_memory_peak_bytes"], figures["gpu_power_mean_watts"]) == (2 << 30, pytest.approx(200, rel=0.1))
    assert figures["cost"] == pytest.approx((3.6 + 2 * 1.8 + 2 * 0.9) / 3600 * figures["duration_seconds"])


def test_a_job_that_was_given_no_gpu_has_none_of_its_nodes(user, slurm, gpus):
    gpus("h100")
    configure(user, "echo bye; exit 3")
    user("run", code=1)
    assert ending(user) == ("failed", "The command exited with code 3.")
    assert slurm.jobs()[newest_job(slurm)] == "FAILED"
    assert user.one("SELECT (SELECT count(*) FROM devices) + (SELECT count(gpu_uuid) FROM samples)") == 0


def test_what_srun_starts_on_every_node_is_the_jobs_own(user, slurm, gpus):
    gpus("h100,h100")
    slurm.occupy("--nodelist=node2", "--gres=gpu:1")  # The two nodes share one driver, so each must get another GPU.
    settings = {"nodes": 2, "options": ["--ntasks-per-node=1", "--gpus-per-task=1"]}
    configure(user, ["srun", *python(BURN)], settings, interval="200ms")
    user("run")
    assert user.one("SELECT nodes, hardware FROM runs") == {
        "nodes": '["node1","node2"]',
        "hardware": "2x Stand-in H100",
    }
    gpu_nodes = user.pairs("SELECT DISTINCT gpu_uuid, node FROM samples WHERE source = 'nvml'")
    assert gpu_nodes == {"GPU-standin-0": "node1", "GPU-standin-1": "node2"}
    figures = user.figures()
    assert figures["gpu_power_mean_watts"] == pytest.approx(300, rel=0.1)
    assert figures["cpu_seconds"] == pytest.approx(3, rel=0.15)
    assert figures["memory_peak_bytes"] == pytest.approx(220 << 20, rel=0.15)
    snapshot = Snapshot(load_config(user.folder / "gpulake.yaml"))
    panels = read_timeline(snapshot, snapshot.find_run("latest")).panels
    assert {line.owner for line in panels["Memory"]} == {"command on node1", "command on node2"}


def test_a_job_on_two_nodes_is_sized_for_one(user, slurm):
    holds = python("import time; held = bytearray(b'x') * (100 << 20); time.sleep(4)")
    configure(user, ["srun", *holds], {"nodes": 2, "options": ["--ntasks-per-node=1"]}, interval="500ms")
    user("run")
    (memory,) = user("recommend", "--resource", "memory", "--format", "json").json()
    assert memory["request_value"] == pytest.approx(116 << 20, rel=0.15)


def test_a_steps_use_of_the_gpu_is_not_taken_for_a_neighbours(user, slurm, gpus, monkeypatch):
    gpus("h100")
    (scene := user.folder / "scene").write_bytes(bytes(SCENE_BYTES))
    monkeypatch.setenv("STANDIN_SCENE", str(scene))
    holds = (
        "import time\nfrom tests.support.standin_job import Job\njob = Job()\njob.hold(3)\ntime.sleep(2)\njob.hold(0)"
    )
    configure(user, ["srun", *python(holds)], {"gres": "gpu:1"}, env={"PYTHONPATH": str(ROOT)}, interval="200ms")
    user("run")
    assert user.figures()["gpu_process_memory_peak_bytes"] == 3 << 30
    assert "gpu_others_memory_bytes" not in user.figures()


def test_a_server_runs_in_the_job_and_is_scraped_there(user, slurm):
    address = f"127.0.0.1:{free_port()}"
    (user.folder / "metrics").write_text("vllm:num_requests_running 3\n")
    serve = f"echo job $SLURM_JOB_ID; exec {sys.executable} -m http.server --bind {address.replace(':', ' ')}"
    server = {"command": shell(serve), "ready": f"http://{address}/metrics"}
    configure(user, "sleep 1", server=server, scrape={"vllm": server["ready"]})
    user("run")
    user("get", "latest", "back")
    assert (user.folder / "back/server.log").read_text().startswith(f"job {newest_job(slurm)}\n")
    assert user.one("SELECT max_value FROM summaries WHERE source = 'vllm'") == 3
    assert "server's process tree" in user.one("SELECT method FROM results WHERE metric = 'memory_peak_bytes'")


def test_users_text_stays_text(user, slurm):
    text = "'; touch pwned #\n#SBATCH --partition=nope\n$(touch pwned) `touch pwned` %j"
    settings = {"shared_folder": "odd %j 'folder' $(touch pwned)", "options": ["--comment={{ text }}"]}
    configure(user, ["printf", "%s", "{{ text }}"], settings, params={"text": text})
    user("run")
    assert user("show", "latest", "--log").out == text
    assert list(user.folder.rglob("pwned")) == []


def test_a_secret_that_an_option_exports_is_hidden(user, slurm):
    configure(user, "echo $HF_TOKEN", {"options": ["--export=ALL,HF_TOKEN=planted-secret,MODE=fast"]})
    said = user("run", "--dry-run").out + user("run").out
    user("get", "latest", "back")
    kept = "".join(path.read_text() for path in (user.folder / "back").iterdir())
    assert "planted-secret" not in said + kept and "MODE=fast" in kept


@pytest.mark.real
def test_a_run_through_prefect_lands_on_s3(user, slurm, s3, api):
    configure(user, RESULT, config={"lake": s3.lake, "cluster": "slurm-on-s3"}, results=SPEED)
    user("run")
    run = user.one("SELECT job_id, flow_run_id, value FROM runs JOIN results USING (run_id) WHERE metric = 'speed'")
    assert (run["job_id"], run["value"]) == (newest_job(slurm), 7)
    assert api.final_state(run["flow_run_id"])["type"] == "COMPLETED"


def test_a_job_that_waits_says_why_and_is_cancelled_when_it_has_waited_too_long(user, slurm):
    slurm.occupy("--nodes=2", "--gres=gpu:2")
    configure(user, "true", {"gres": "gpu:1", "start_timeout": "3s"})
    assert user("run", code=1).err.count("The GPUs, CPUs or memory that it asks for are in use.") == 2
    assert ending(user)[1].startswith("The job did not start within 3s.")
    assert (slurm.jobs()[newest_job(slurm)], user.figures()) == ("CANCELLED", {})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"partition": "nope"}, "invalid partition specified: nope"),
        ({"gres": "gpu:3"}, "Requested node configuration is not available"),
        ({"options": ["--no-such-thing"]}, "unrecognized option"),
    ],
)
def test_what_slurm_cannot_give_is_said_by_doctor_and_fails_the_run_at_once(user, slurm, settings, words):
    configure(user, "true", settings)
    assert words in user("doctor", code=1).out
    assert words in user("run", code=1).err
    assert ending(user)[0] == "failed"


def test_a_job_that_would_wait_for_ever_is_cancelled_at_once(user, slurm):
    configure(user, "true", {"time": "2h"})
    user("run", code=1)
    assert ending(user)[1] == "The job can never start. Its time limit is over the partition's. Lower slurm.time."
    assert slurm.jobs()[newest_job(slurm)] == "CANCELLED"


def test_a_partition_that_is_down_is_waited_for(user, slurm):
    slurm("scontrol", "update", "PartitionName=gpu", "State=DOWN")
    configure(user, "true")
    process = user.start("run")
    is_waiting = any("Waiting for the Slurm job" in line for line in process.stderr)
    slurm("scontrol", "update", "PartitionName=gpu", "State=UP")
    user.finish(process)
    assert (is_waiting, ending(user)) == (True, ("succeeded", None))


def test_a_python_that_the_node_lacks_is_named(user, slurm):
    configure(user, "true", {"python": "/no/such/python"})
    user("run", code=1)
    assert ending(user)[1].endswith("/no/such/python: not found. Set slurm.python.")


def test_the_benchmarks_own_timeout_ends_the_job(user, slurm):
    configure(user, "sleep 99", timeout="1s")
    user("run", code=1)
    assert ending(user) == ("timed_out", "The command ran past its timeout of 1s.")


def test_running_out_of_memory_is_told_apart(user, slurm):
    configure(
        user, python("import time; held = bytearray(b'x') * (900 << 20); time.sleep(99)"), {"options": ["--mem=500M"]}
    )
    assert "ran out of memory" in user("run", code=1).err
    assert user.one("SELECT is_oom_killed FROM runs") is True


def end_at_its_time_limit(slurm, job):
    slurm("scontrol", "update", f"JobId={job}", "EndTime=now+1")


def preempt(slurm, job):
    slurm.occupy("--partition=urgent", "--nodes=2", "--gres=gpu:2")


def fail_its_node(slurm, job):
    node = slurm("squeue", "-h", "-j", job, "-o", "%N")
    slurm("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
    slurm("scontrol", "update", f"NodeName={node}", "State=RESUME")


def cancel(slurm, job):
    slurm("scancel", job)


@pytest.mark.parametrize(
    ("fate", "expected"),
    [
        (end_at_its_time_limit, ("timed_out", "Slurm ended the job at its time limit. Raise slurm.time.")),
        (preempt, ("failed", "Slurm preempted the job for another. Run it again.")),
        (fail_its_node, ("failed", "A node of the job failed. Run it again.")),
        (cancel, ("cancelled", "Something other than gpulake cancelled its Slurm job.")),
    ],
)
def test_each_way_in_which_slurm_ends_a_job_is_told_apart(user, slurm, fate, expected):
    process = start(user, slurm={"gres": "gpu:1", "time": "5"})
    fate(slurm, newest_job(slurm))
    user.finish(process, code=1)
    assert ending(user) == expected
    assert user("show", "latest", "--log").out.startswith("working\n")
    assert user.figures()["duration_seconds"] > 0


def test_ctrl_c_cancels_the_job_and_lands_the_run(user, slurm):
    process = start(user, repeats=3)
    process.send_signal(signal.SIGINT)
    user.finish(process, code=1)
    assert ending(user) == ("cancelled", "Cancelled by SIGINT.")
    assert slurm.jobs()[newest_job(slurm)] == "CANCELLED"
    assert user.one("SELECT quality FROM runs") == "complete"


def test_after_a_kill_the_next_run_reattaches_and_reads_only_what_the_job_appended(user, slurm):
    (user.folder / "r.jsonl").write_text('{"speed": 1}\n')
    kill(start(user, """echo '{"speed": 7}' >> r.jsonl""", results=SPEED | {"path": "r.jsonl"}))
    job = newest_job(slurm)
    assert "`gpulake run train` reattaches" in user("flush").err
    (user.folder / "go").touch()
    until(lambda: slurm.jobs()[job] == "COMPLETED")
    assert "Reattaching to the Slurm job" in user("run").err
    assert (ending(user), newest_job(slurm), user.one("SELECT job_id FROM runs")) == (("succeeded", None), job, job)
    assert user.one("SELECT value FROM results WHERE metric = 'speed'") == 7


def test_a_gpulake_that_died_before_it_had_the_jobs_id_does_not_submit_twice(user, slurm):
    kill(start(user))
    job = newest_job(slurm)
    next(user.folder.parent.glob("state/**/job-id.json")).unlink()
    (user.folder / "go").touch()
    user("run")
    assert (ending(user), newest_job(slurm)) == (("succeeded", None), job)


def test_a_job_that_another_gpulake_follows_is_not_taken(user, slurm):
    first = start(user)
    configure(user, "true")
    assert "Reattaching" not in user("run").err
    (user.folder / "go").touch()
    user.finish(first)
    assert user.one("SELECT count(DISTINCT job_id) FROM runs WHERE status = 'succeeded'") == 2


@pytest.mark.real
def test_a_job_that_slurm_has_forgotten_still_says_how_it_ended(user, slurm):
    kill(start(user, slurm={"gres": "gpu:1"}))
    job = newest_job(slurm)
    preempt(slurm, job)
    until(lambda: slurm.jobs()[job] == "PREEMPTED")
    slurm.clear()
    slurm.stop_controller()
    slurm.start_controller("-c")  # with no memory of any job
    slurm.await_idle_nodes()
    assert slurm.jobs() == {}
    user("run", code=1)
    assert ending(user) == ("failed", "Slurm preempted the job for another. Run it again.")


@pytest.mark.real
def test_an_outage_of_the_controller_is_waited_out(user, slurm):
    process = start(user)
    slurm.stop_controller()
    until(lambda: "Trying for 5 minutes more" in process.stderr.readline())
    slurm.start_controller()
    (user.folder / "go").touch()
    user.finish(process)
    assert ending(user) == ("succeeded", None)


@pytest.mark.parametrize("named_by", ["node", "hpc_job"])
def test_the_dcgm_profile_is_narrowed_to_the_jobs_own_gpu(user, slurm, prometheus, named_by):
    slurm.occupy("--nodelist=node1", "--gres=gpu:1")
    settings = {"gres": "gpu:1", "options": ["--nodelist=node1"]}
    process = start(user, "sleep 1", slurm=settings, profiles=["dcgm"], config={"prometheus": {"url": prometheus}})
    job = newest_job(slurm)
    labels = {
        "node": [("node1.example.org", "0", ""), ("node1.example.org", "1", ""), ("node10", "1", "")],
        "hpc_job": [("elsewhere", "0", f"{job}0"), ("elsewhere", "1", job), ("node1", "1", f"{job}0")],
    }
    ts = range(now() - 20_000, now() + 60_000, 250)
    series = []
    for number, (host, gpu, hpc_job) in enumerate(labels[named_by]):
        own = {"__name__": "DCGM_FI_DEV_FB_USED", "UUID": f"GPU-{number}", "Hostname": host, "gpu": gpu}
        series.append((own | ({"hpc_job": hpc_job} if hpc_job else {}), ts, [1024 * (number + 1)] * len(ts)))
    remote_write.write(prometheus, series)
    (user.folder / "go").touch()
    user.finish(process)
    assert user.one("SELECT list(DISTINCT gpu_uuid) FROM samples WHERE source = 'prometheus'") == ["GPU-1"]
    assert user.figures()["gpu_memory_peak_bytes"] == 2 << 30


@pytest.mark.parametrize(
    ("benchmark", "words"),
    [
        ({"slurm": {"options": ["--array=1-4"]}}, "cannot follow a job with --array"),
        *(
            ({"slurm": {"options": [option]}}, "cannot follow a job with")
            for option in (
                "--arr=1-4",
                "--cluster=b",
                "--clust=b",
                "-Qa1-4",
                "-vMb",
                "--cluster-constraint=a",
                "--help",
            )
        ),
        ({"slurm": {"options": ["--mem", "4G"]}}, "with its value after ="),
        ({"slurm": {"gres": "gpu:{{ cards }}"}}, "is not in params or matrix"),
        ({"slurm": {"partition": "a"}, "gpus": [0]}, "ask for them in slurm.gres"),
        ({"slurm": {"partition": "a"}, "kubernetes": {"image": "i"}}, "runs in one place"),
        ({"slurm": {"partition": "a"}, "server": {"command": ["s"], "per": "batch"}}, "a server of its own"),
        ({"slurm": {}}, "sbatch is not on PATH"),
        ({"slurm": None}, "sbatch is not on PATH"),
    ],
)
def test_a_wrong_job_is_refused_before_anything_starts(user, monkeypatch, benchmark, words):
    monkeypatch.setenv("PATH", "/no/such/folder")
    user.configure(benchmarks={"b": {"command": ["true"]} | benchmark})
    assert words in user("run", code=2).err


def test_a_dry_run_shows_what_sbatch_would_be_asked_for(user, slurm):
    configure(user, "true", {"gres": "gpu:{{ gpus }}", "time": "1:30:00"}, matrix={"gpus": [1, 2]})
    assert "sbatch: --gres=gpu:2 --time=1:30:00" in user("run", "--dry-run").out


@pytest.mark.parametrize("variable", ["SBATCH_CLUSTERS", "SLURM_CLUSTERS", "SBATCH_ARRAY_INX"])
def test_a_variable_that_makes_a_job_unfollowable_is_refused(user, monkeypatch, variable):
    monkeypatch.setenv(variable, "1")
    configure(user, "true")
    assert f"cannot follow a job with {variable} set" in user("run", code=2).err


@pytest.mark.parametrize(
    ("options", "memory"),
    [
        (["--quiet", "--mem-per-gpu=1G", "--gres=gpu:2"], "2 GiB"),
        (["--mem=0", "--wait-all-nodes=1", "--comment"], "GiB"),
    ],
)
def test_a_job_is_followed_and_its_memory_priced_however_it_is_asked_for(user, slurm, options, memory):
    configure(user, "true", {"options": options}, {"advise": {"prices": {"memory": 1, "gpu": 1}}})
    user("run")
    assert user.one("SELECT job_id FROM runs") == newest_job(slurm)
    assert memory in user.one("SELECT method FROM results WHERE metric = 'cost'")


@pytest.mark.parametrize("added", ["--array=1-2", "--job-name=other"])
def test_a_job_that_a_site_makes_unfollowable_is_cancelled(user, slurm, monkeypatch, added):
    wrapper = user.folder / "site/sbatch"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {shutil.which("sbatch")} "$@" --hold {added}\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=":")
    configure(user, "true")
    user("run", code=1)
    assert "so it was cancelled" in ending(user)[1]
    assert slurm("squeue", "--noheader", "--states=pending,running") == ""
