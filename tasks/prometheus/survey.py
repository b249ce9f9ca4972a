"""Cheap questions about what a server has right now."""

from gpulake.base.times import Window
from gpulake.schemas.config.benchmark import Target
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.fetch import Fetcher
from gpulake.tasks.prometheus.promql import Request, Selector
from gpulake.tasks.prometheus.target import Narrower


def count_series(client: Client, request: Request) -> int:
    if not isinstance(request.expr, Selector):
        found = client.instant(request.expr)
        return len(found) if not found or isinstance(found[0], dict) else 1  # A scalar is a bare pair.
    counts = client.by_metric_name(request.expr, lambda selector: client.instant(f"count({selector})"))
    return sum(round(float(sample["value"][1])) for sample in counts)


def count_target_pods(client: Client, target: Target) -> int:
    moment = client.now()
    return len(set(Narrower(Fetcher(client, Catalogue()), Window(moment - 1, moment)).pods(target)))
