"""The entry points that deployments name, such as `gpulake.flows.deployed.nightly`."""

from typing import Any

from gpulake.flows.runtime.deploy import FLOWS, store_configuration

__all__ = ["store_configuration"]


def __getattr__(name: str) -> Any:
    for flow in FLOWS:
        if flow.name == name:
            return flow.as_prefect
    raise AttributeError(f"gpulake has no flow {name}")
