"""Run GPU benchmarks, record what the hardware did, and keep it as Parquet.

`Lake` is the only public name in this package.
"""

TYPE_CHECKING = False  # Samplers and `--help` import this package, and start faster without `typing`.
if TYPE_CHECKING:
    from gpulake.api import Lake

__all__ = ["Lake"]


def __getattr__(name: str) -> object:
    if name == "Lake":
        from gpulake.api import Lake

        return Lake
    raise AttributeError(f"module 'gpulake' has no attribute '{name}'")
