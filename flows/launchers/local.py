"""A run on this machine: the order in which server, samplers and command take their turns."""

import os
import platform
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gpulake.base.errors import CancelledError, UsageError
from gpulake.base.times import Clock
from gpulake.flows.launchers.base import Launcher
from gpulake.flows.launchers.confinement import Confinement
from gpulake.flows.steps.seal_run import RECORD, SAMPLERS_FOLDER
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.run import Run
from gpulake.schemas.templates import Parameters, expand_variables, fill
from gpulake.tasks.lake.logs import runaway_log
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.gpus import assign_gpus
from gpulake.tasks.launch.local import ProcessTree, await_command
from gpulake.tasks.launch.lock import machine_lock
from gpulake.tasks.launch.provenance import cpu_model
from gpulake.tasks.launch.server import ServerProcess
from gpulake.tasks.sample.replay import Replay
from gpulake.tasks.sample.supervise import Samplers


class LocalLauncher(Launcher):
    def __init__(self, config: Config, name: str, cancelled: Cancellation, stack: ExitStack) -> None:
        super().__init__(config, name, cancelled, stack)
        self._lock = stack.enter_context(machine_lock(name, cancelled))
        self._scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpulake-")))
        self._server: ServerProcess | None = None
        stack.callback(self._stop_server)

    @staticmethod
    def check(config: Config, name: str) -> None:
        if not (folder := config.benchmark(name).folder).is_dir():
            raise UsageError(f'The folder of benchmark "{name}", {folder}, does not exist. Correct `folder`.')

    @staticmethod
    def limit_name(config: Config) -> str:
        return f"gpulake-machine-{platform.node()}"

    @contextmanager
    def launched(self, run: Run, entry: Entry, values: Parameters) -> Iterator[None]:
        if not self.benchmark.target:
            run.subject, run.cpu_model = "server" if self.benchmark.server else "job", cpu_model()
        entry.save(RECORD, run)
        self._launch(run, entry, values)
        yield

    def after_sealing(self, entry: Entry) -> None:
        """The server has stayed up for Prometheus to scrape it once more."""
        if server := self._server:
            if server.settings.per == "run" or not server.is_ready or server.tree.wait(0):
                self._stop_server()
            server.take_log(entry.attachments / "server.log")

    def _launch(self, run: Run, entry: Entry, values: Parameters) -> None:
        benchmark, clock = self.benchmark, Clock()
        env = os.environ | {name: fill(text, values) for name, text in benchmark.env.items()}
        with ExitStack() as stack:
            job = ProcessTree(self._lock)
            stack.callback(job.close)
            if run.resources:
                self._stop_server()  # Each proof has a size of its own.
            if benchmark.server and not self._server:
                folder = entry.attachments if benchmark.server.per == "run" else self._scratch
                self._server = ServerProcess(benchmark.server, self._lock, folder / "server.log")
            server = self._server
            trees = {"job": job.pid} | ({"server": server.tree.pid} if server else {})

            samplers = Samplers(entry.folder / SAMPLERS_FOLDER, clock, benchmark.interval)
            stack.callback(samplers.close)
            samplers.start("nvml", {"nvml": {"trees": trees}})
            samplers.start("host", {"host": {"trees": trees}})
            samplers.mark()
            run.devices = Replay(entry.folder / SAMPLERS_FOLDER).devices
            held = run.resources and Confinement(run.resources, trees.get("server", job.pid), run.devices)
            env |= assign_gpus(run.devices, (held and held.gpus) or benchmark.gpus, env)
            if server and not server.is_ready:
                server.start_server(values, env, benchmark.folder, self.cancelled)
            urls = {name: {"url": fill(expand_variables(url), values)} for name, url in benchmark.scrape.items()}
            if urls or server:
                samplers.start("scrape", urls)
                samplers.mark()
            if self.cancelled:
                raise CancelledError(f"Cancelled by {self.cancelled.by} before the command started.")

            command = [fill(word, values) for word in benchmark.command or ()]
            run.started_at = clock.at(job.start(command, env, benchmark.folder, entry.attachments / "command.log"))
            entry.save(RECORD, run)

            def guard() -> str | None:
                return runaway_log(entry.attachments) or (held.breach() if held else None)

            await_command(run, job, server.tree if server else None, clock, benchmark.timeout, self.cancelled, guard)
            entry.save(RECORD, run)
            samplers.mark()

    def _stop_server(self) -> None:
        if self._server:
            self._server.tree.close()
            self._server = None
