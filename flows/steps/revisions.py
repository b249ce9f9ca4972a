"""A benchmark as it is at another git revision: checked out apart, and built."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from signal import SIGKILL

from gpulake.base.errors import CancelledError, UsageError
from gpulake.base.logging import log
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.tasks.lake.logs import log_tail
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.git import checked_out

_LOOK_SECONDS = 0.2


@contextmanager
def revision_of(config: Config, name: str, revision: str, cancelled: Cancellation) -> Iterator[Config]:
    """The configuration, with the benchmark's folder in a worktree of that revision."""
    benchmark = config.benchmark(name)
    with checked_out(benchmark.folder, revision) as folder:
        if benchmark.build:
            log.info(f"Building {revision}")
            if problem := _build(benchmark.build, folder, cancelled):
                raise UsageError(known_secrets(config).redact(f"The build of {revision} {problem}"))
        moved = benchmark.model_copy(update={"folder": folder})
        yield config.model_copy(update={"benchmarks": {**config.benchmarks, name: moved}})


def _build(command: Sequence[str], folder: Path, cancelled: Cancellation) -> str | None:
    """The rest of a sentence that says what went wrong."""
    with tempfile.NamedTemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        except OSError as error:
            return f"could not start {command[0]}: {error.strerror}. Correct `build`."
        while process.returncode is None:
            if cancelled:
                os.killpg(process.pid, SIGKILL)
                process.wait()
                raise CancelledError(f"Cancelled by {cancelled.by}.")
            with suppress(subprocess.TimeoutExpired):
                process.wait(_LOOK_SECONDS)
        if process.returncode:
            return "\n".join(
                [f"exited with code {process.returncode}. It ended with:", *log_tail(Path(output.name)).lines]
            )
    return None
