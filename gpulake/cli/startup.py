"""Most of a short command's CPU time goes to starting and stopping. This leaves out what gpulake has no use for."""

import atexit
import gc
import os
import sys
from functools import cache
from importlib.abc import MetaPathFinder

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


def collect_garbage_seldom() -> None:
    """Imports make millions of objects that live until the end, and each collection would walk through them."""
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)


class _WithoutPandas(MetaPathFinder):
    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError(name=fullname)


@cache
def load_libraries() -> None:
    """NumPy starts a thread for each core, which spins. Arrow imports pandas wherever that is installed. Each looks
    only once, so a benchmark's command, and any later import, find things as they were."""
    is_set, finder = _BLAS_THREADS in os.environ, _WithoutPandas()
    os.environ.setdefault(_BLAS_THREADS, "1")
    sys.meta_path.insert(0, finder)
    try:
        import pyarrow

        pyarrow.array([0])
    finally:
        sys.meta_path.remove(finder)
        if not is_set:
            del os.environ[_BLAS_THREADS]
