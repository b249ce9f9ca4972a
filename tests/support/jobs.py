"""Benchmarks for the tests of Kubernetes Jobs and Slurm jobs."""

import yaml

SPEED = {"reader": "json", "metrics": {"speed": "speed"}}


def shell(script):
    """`$0` is the run's output_dir."""
    return ["sh", "-c", script, "{{ output_dir }}"] if "$0" in script else ["sh", "-c", script]


def until_file(user, name):
    return f"touch {user.folder}/started; until [ -e {user.folder}/{name} ]; do sleep 0.05; done"


def configure(user, script, image="runs", kubernetes=None, config=None, **benchmark):
    job = {"command": shell(script), "kubernetes": {"image": image} | (kubernetes or {})}
    user.configure(benchmarks={"Big_Model.v2": job | benchmark}, **config or {})


def manifest(user, spec=None, pod=None, **container):
    containers = [{"name": "mine", "image": "runs"} | container]
    pod = {"restartPolicy": "OnFailure", "containers": containers} | (pod or {})
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "mine"}}
    job["spec"] = {"backoffLimit": 6, "template": {"spec": pod}} | (spec or {})
    (user.folder / "job.yaml").write_text(yaml.safe_dump(job))
    return {"kubernetes": {"manifest": "job.yaml"}}


def copied_log(user):
    """What the spool has of a run that is under way."""
    return "".join(path.read_text() for path in user.folder.parent.glob("state/**/command.log"))


def kill(process):
    process.kill()
    process.communicate()
