"""Run GPU benchmarks, record what the hardware did, and keep it as Parquet.

The names in `__all__` are the only public ones in this package.
"""

TYPE_CHECKING = False  # Samplers and `--help` import this package, and start faster without `typing`.
if TYPE_CHECKING:
    from gpulake.api import Lake
    from gpulake.api.functions import compare, recommend, run, why
    from gpulake.base.errors import GpulakeError

__all__ = ["GpulakeError", "Lake", "compare", "recommend", "run", "why"]

_HOMES = {"Lake": "api", "GpulakeError": "base.errors"} | dict.fromkeys(
    ("compare", "recommend", "run", "why"), "api.functions"
)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gpulake' has no attribute '{name}'")
    import importlib

    return getattr(importlib.import_module(f"gpulake.{_HOMES[name]}"), name)
