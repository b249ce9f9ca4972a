"""A run on this machine."""

import platform
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

from gpulake.base.errors import LaunchError, UsageError
from gpulake.base.times import MINUTE, Clock
from gpulake.flows.launchers.base import Launcher, LaunchOrder
from gpulake.flows.machine.command import Checkpoint, Site, run_command
from gpulake.schemas.config.settings import Config
from gpulake.schemas.gpu.nvidia import NVML
from gpulake.schemas.records.measurements import Device
from gpulake.schemas.records.steps import RunRequest
from gpulake.schemas.templates import PLACEHOLDER, Parameters
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.gpus import assign_gpus
from gpulake.tasks.launch.lock import machine_lock
from gpulake.tasks.launch.server import ServerProcess
from gpulake.tasks.sample.replay import read_devices
from gpulake.tasks.sample.supervise import Samplers


class LocalLauncher(Launcher):
    def __init__(self, config: Config, name: str, cancelled: Cancellation, stack: ExitStack) -> None:
        super().__init__(config, name, cancelled, stack)
        self._scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpulake-")))
        only_gpus = self._own_gpus() if self.benchmark.side_by_side else []
        self._lock = stack.enter_context(machine_lock(name, cancelled, only_gpus))
        self._server: ServerProcess | None = None
        stack.callback(self._stop_server)

    @staticmethod
    def check(config: Config, name: str) -> None:
        folder = config.benchmark(name).folder
        if not folder.is_dir():
            raise UsageError(f'The folder of benchmark "{name}", {folder}, does not exist. Correct `folder`.')

    @staticmethod
    def diagnose(config: Config, request: RunRequest, values: Parameters, devices: Sequence[Device]) -> str:
        benchmark = config.benchmark(request.benchmark)
        assign_gpus(devices, benchmark.gpus, {})
        commands = [benchmark.command, benchmark.server.command if benchmark.server else None]
        for program, *_ in filter(None, commands):
            where = str(benchmark.folder / program) if "/" in program else program
            if not PLACEHOLDER.search(program) and not shutil.which(where, path=benchmark.env.get("PATH")):
                raise LaunchError(f'"{program}" is not a program on this machine. Install it, or correct the command.')
        return ""

    @staticmethod
    def limit_name(config: Config, name: str) -> str:
        """Side by side, the machine's lock keeps those apart whose GPUs overlap."""
        benchmark = config.benchmark(name)
        gpus = f"-gpus-{'-'.join(benchmark.gpus or ())}".replace("/", "-") if benchmark.side_by_side else ""
        return f"gpulake-machine-{platform.node()}{gpus}"

    def after_sealing(self, entry: Entry) -> None:
        """The server has stayed up for Prometheus to scrape it once more."""
        server = self._server
        if server is None:
            return
        if server.settings.per == "run" or not server.is_ready or server.tree.wait(0):
            self._stop_server()
        server.take_log(entry.attachments / "server.log")

    def _run(self, order: LaunchOrder, checkpoint: Checkpoint) -> None:
        checkpoint.save(replace(checkpoint.launch, shares_machine=self.benchmark.side_by_side))
        site = Site(journals=order.entry.journals, logs=order.entry.attachments, lock=self._lock)
        run_command(self.benchmark, order.values, order.size, self._server_for(order), site, checkpoint, self.cancelled)

    def _own_gpus(self) -> list[str]:
        """By UUID, since one benchmark may name by number what another names by UUID."""
        journals = self._scratch / "samplers"
        with closing(Samplers(journals, Clock(), MINUTE)) as samplers:
            samplers.start(NVML, {NVML: {"trees": {}}})
            samplers.mark()
        own = []
        with suppress(LaunchError):  # The run says so, and lands as failed.
            assignment = assign_gpus(read_devices(journals), self.benchmark.gpus, {})
            own = [device.mig_uuid or device.gpu_uuid for device in assignment.devices if device.assigned]
        return own or list(self.benchmark.gpus or ())

    def _server_for(self, order: LaunchOrder) -> ServerProcess | None:
        """The batch's server if it still runs, or else a new one that has not started yet."""
        if order.size:
            self._stop_server()  # Each proof has a size of its own.
        settings = self.benchmark.server
        if settings and not self._server:
            folder = order.entry.attachments if settings.per == "run" else self._scratch
            self._server = ServerProcess(settings, self._lock, folder / "server.log")
        return self._server

    def _stop_server(self) -> None:
        if self._server:
            self._server.tree.close()
            self._server = None
