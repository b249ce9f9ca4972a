"""For `doctor`: whether the cluster would take a run's Job, and then its pod."""

import re

from gpulake.tasks.launch.kubernetes.cluster import Cluster, ClusterError, Json
from gpulake.tasks.launch.kubernetes.pods import POD_SECURITY_STEP

_POD_SECURITY_WARNING = re.compile(r'"(would violate PodSecurity .*)"$')


def check_admission(cluster: Cluster, job: Json) -> None:
    """By dry runs. Pod Security only warns of a Job, and refuses its pod later."""
    with cluster.stream("POST", cluster.jobs(), job, dryRun="All", fieldValidation="Strict") as response:
        warnings = response.headers.getlist("Warning")
    cluster.call("GET", cluster.core("pods"), limit=1)
    violations = [found[1].replace('\\"', '"') for found in map(_POD_SECURITY_WARNING.search, warnings) if found]
    if violations and not _takes_pod(cluster, job):
        raise ClusterError(f"In the namespace {cluster.namespace}, its pod {violations[0]}. {POD_SECURITY_STEP}")


def _takes_pod(cluster: Cluster, job: Json) -> bool:
    """A namespace may warn without refusing. Only credentials that may create pods can tell."""
    pod = {"metadata": {"name": job["metadata"]["name"]}, "spec": job["spec"]["template"]["spec"]}
    try:
        cluster.call("POST", cluster.core("pods"), pod, dryRun="All")
    except ClusterError:
        return False
    return True
