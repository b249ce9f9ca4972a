"""The demo's workload: hash a buffer for a few seconds, and print the speed."""

import hashlib
import sys
import time

SECONDS = 4


def main() -> None:
    mebibytes = int(sys.argv[1])
    buffer = b"x" * (mebibytes << 20)
    started, rounds = time.perf_counter(), 0
    while time.perf_counter() - started < SECONDS:
        hashlib.sha256(buffer).digest()
        rounds += 1
    elapsed = time.perf_counter() - started
    print(f"hashed {rounds * mebibytes / elapsed:.1f} MiB/s")


if __name__ == "__main__":
    main()
