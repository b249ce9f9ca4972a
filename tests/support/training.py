"""Synthetic traces and trainers."""

import gzip
import json

from tests.support.user import python

TRAINER = """
import json, sys, time
start, step, pause, slow_every = map(float, sys.argv[1:])
time.sleep(start)
for number in range(1, 41):
    seconds = step * (3 if slow_every and number % slow_every == 0 else 1)
    time.sleep(seconds)
    print(json.dumps({"step": number, "loss": 1 / number, "step_seconds": seconds, "tokens": 100}))
    time.sleep(pause * (number == 20))
"""


def trainer(start=0, step=0.01, pause=0, slow_every=0):
    return [*python(TRAINER), *map(str, (start, step, pause, slow_every))]


def event(category, name, start, length, **args):
    return {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, "ts": start, "dur": length, "args": args}


def step_events(number, start, loader=100, gemm=400, collective=200, kernel="gemm"):
    """In microseconds: a loader, 50 until the launch, a copy of 10, and then two kernels that overlap for 50."""
    launched, ids = start + loader + 50, 10 * number
    yield event("user_annotation", f"ProfilerStep#{number}", start, loader + gemm + collective + 10)
    yield event("user_annotation", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", start, loader)
    yield event("cuda_runtime", "cudaMemcpyAsync", launched - 25, 5, correlation=ids)
    yield event("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", launched, 10, correlation=ids)
    yield event("kernel", kernel, launched + 10, gemm, correlation=ids + 1, note=[{"a": "},{"}, {"b": 1}])
    yield event("kernel", "ncclDevKernel_AllReduce", launched + gemm - 40, collective, correlation=ids + 2)


def save_trace(path, steps=3, rank=0, **sizes):
    events, start = [], 1.7e15
    for number in range(steps):
        events += step_events(number, start, **sizes)
        start += events[-6]["dur"]
    text = json.dumps({"schemaVersion": 1, "traceEvents": events, "distributedInfo": {"rank": rank}}).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path
