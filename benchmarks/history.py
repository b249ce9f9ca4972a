"""S3 requests that reading a long history takes from a new machine: 10,000 synthetic runs on real MinIO."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import s3fs

from benchmarks.report import machine, verdict
from gpulake.schemas.config.file import load_config
from gpulake.tasks.lake.store import open_store
from tests.support import http, servers
from tests.support.history import clock, land_run, noisy

BENCHMARKS, NIGHTS, FIGURES = 10, 1000, 20


def gpulake(*words: str, endpoint: str, code: int = 0) -> float:
    with tempfile.TemporaryDirectory() as home:
        new_machine = os.environ | {
            "HOME": home,
            "XDG_CACHE_HOME": home,
            "XDG_STATE_HOME": home,
            "AWS_ENDPOINT_URL": endpoint,
        }
        began = time.monotonic()
        finished = subprocess.run(
            [sys.executable, "-m", "gpulake", *words], env=new_machine, capture_output=True, text=True
        )
    assert finished.returncode == code, finished.stderr
    return time.monotonic() - began


def fill() -> None:
    """The last night of each benchmark is slower, so that `compare` also has to say what else changed."""
    store = open_store(load_config().lake)

    def land(index: int) -> None:
        days_ago, name = divmod(index, BENCHMARKS)
        speeds = {
            f"speed_{figure}": value for figure, value in enumerate(noisy(100 if days_ago else 80, FIGURES, index))
        }
        land_run(days_ago, speeds, f"benchmark-{name}", series=clock(1980), store=store)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(land, range(BENCHMARKS * NIGHTS)))


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        servers.minio(Path(scratch)) as s3,
        http.serve(proxy := http.Proxy(s3)) as counted,
    ):
        os.chdir(scratch)
        os.environ |= servers.S3_ENVIRONMENT | {"AWS_ENDPOINT_URL": s3, "PREFECT_API_URL": ""}
        s3fs.S3FileSystem(endpoint_url=s3).mkdir("history")
        Path("gpulake.yaml").write_text("{lake: s3://history/lake, spool: spool}")
        fill()
        print(f"On {machine()}, with {BENCHMARKS * NIGHTS:,} runs:")
        first, second = (gpulake("maintain", endpoint=s3) for _ in range(2))
        print(f"The first `maintain` took {first:.0f} s, and the next {second:.0f} s.")
        met = []
        for words, code in ((["runs"], 0), (["compare", "benchmark-3"], 3)):
            proxy.asked.clear()
            seconds = gpulake(*words, endpoint=counted, code=code)
            met.append(verdict(f"requests for `{' '.join(words)}`, in {seconds:.1f} s", len(proxy.asked), at_most=199))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
