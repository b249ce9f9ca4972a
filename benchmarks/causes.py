"""Plants each cause in examples/training, and checks that `gpulake why` names it first.

Usage: python -m benchmarks.causes, with a `python` on PATH that has torch and tensorboard.
"""

import sys
import tempfile
from pathlib import Path

import gpulake
from benchmarks.report import machine, verdict

CONFIG = Path(__file__).parents[1] / "examples/training/gpulake.yaml"
EXPECTED = {"none": None, "loader": "host", "checkpoints": "pauses", "start": "startup", "wider": "kernels"}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        place = {"config": CONFIG, "lake": Path(scratch, "lake")}
        _, usual = (gpulake.run(**place)[0].row.run_id for _ in range(2))  # The first fills the caches.
        right = 0
        for planted, expected in EXPECTED.items():
            (run,) = gpulake.run(parameters={"cause": planted}, **place)
            named = [own for own in gpulake.why(run.row.run_id, against=usual, **place) if own.cause != "unexplained"]
            print(f"{planted}: {', '.join(f'{own.cause} {own.seconds:+.2f} s' for own in named) or 'nothing named'}")
            right += (named[0].cause if named else None) == expected
    print(f"On {machine()}:")
    sys.exit(not verdict("of 5 are right", right, at_least=5))


if __name__ == "__main__":
    main()
