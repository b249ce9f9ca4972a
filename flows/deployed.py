"""The entry points that deployments name, such as `gpulake.flows.deployed.nightly`."""

from gpulake.flows import advise as _advise
from gpulake.flows import benchmark as _benchmark
from gpulake.flows import collect as _collect
from gpulake.flows import nightly as _nightly
from gpulake.flows import record as _record
from gpulake.flows.deploy import store_configuration

__all__ = ["advise", "benchmark", "collect", "nightly", "record", "store_configuration"]

advise = _advise.advise.as_prefect
benchmark = _benchmark.benchmark.as_prefect
collect = _collect.collect.as_prefect
nightly = _nightly.nightly.as_prefect
record = _record.record.as_prefect
