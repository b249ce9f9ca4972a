"""Reading profilers' traces: against HolisticTraceAnalysis, and at a gigabyte.

Usage: python -m benchmarks.traces TRACE.json.gz PYTHON, where that Python has HolisticTraceAnalysis 0.5.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.report import machine, verdict

# Each prints the seconds that its work took, without its start-up.
OURS = """
import sys, time, pathlib
from gpulake.tasks.results.training.traces import read_trace
began = time.perf_counter()
assert read_trace(next(pathlib.Path(sys.argv[1]).iterdir())).is_whole
print(time.perf_counter() - began)
"""
THEIRS = """
import sys, time
from hta.trace_analysis import TraceAnalysis
began = time.perf_counter()
TraceAnalysis(trace_dir=sys.argv[1]).get_temporal_breakdown(visualize=False)
print(time.perf_counter() - began)
"""


def timed(python: str, code: str, folder: Path) -> tuple[float, float]:
    """Seconds, and the peak of memory in GB."""
    process = subprocess.Popen([python, "-c", code, folder], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    seconds = float(process.stdout.read().split()[-1])
    return seconds, os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9


def repeated(trace: Path, folder: Path, size: float) -> int:
    """The trace's events again and again, each time later. Returns their number."""
    events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    length = max(own.get("ts", 0) for own in events) - min(own["ts"] for own in events if "ts" in own) + 1
    folder.mkdir()
    copies = 0
    with (folder / "trace.json").open("w") as file:
        file.write('{"traceEvents": [{}')
        while file.tell() < size:
            later = [own | {"ts": own.get("ts", 0) + copies * length} for own in events]
            file.write("," + json.dumps(later)[1:-1])
            copies += 1
        file.write("]}")
    return copies * len(events)


def main() -> None:
    if sys.argv[1] == "--repeat":  # In a process of its own, since a child's peak of memory includes its parent's.
        return print(repeated(Path(sys.argv[2]), Path(sys.argv[3]), float(sys.argv[4])))
    trace, python = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        (real := Path(scratch, "real")).mkdir()
        shutil.copy(trace, real)
        rounds = [(timed(sys.executable, OURS, real)[0], timed(python, THEIRS, real)[0]) for _ in range(3)]
        ours, theirs = map(median, zip(*rounds, strict=True))
        large = []
        for size in (1e8, 1e9):
            folder = Path(scratch, str(size))
            count = int(
                subprocess.check_output([sys.executable, "-m", __spec__.name, "--repeat", trace, folder, str(size)])
            )
            os.sync()
            large.append((count, *sorted(timed(sys.executable, OURS, folder) for _ in range(3))[1]))
    (few, short, _), (many, long, memory) = large
    print(f"On {machine()}: {ours:.2f} s against HTA's {theirs:.2f} s. {many:,} events took {long:.1f} s.")
    met = [
        verdict("times as fast as HTA", theirs / ours, at_least=10),
        verdict("GB of memory for a trace of 1 GB", memory, at_most=1),
        verdict("times as long for ten times the events", 10 * long / short * few / many, at_most=12),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
