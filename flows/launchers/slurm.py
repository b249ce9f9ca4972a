"""A run as a Slurm job. The samplers run inside it; this machine's NVML and host are not read."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from gpulake.base.errors import CancelledError, LaunchError, UsageError
from gpulake.base.folders import files_in, state_folder
from gpulake.base.logging import log
from gpulake.flows.launchers.base import Launcher, LaunchOrder
from gpulake.flows.launchers.local import LocalLauncher
from gpulake.flows.machine.command import Checkpoint
from gpulake.schemas.config.launchers import Slurm
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.measurements import Device
from gpulake.schemas.records.run import Run
from gpulake.schemas.records.steps import Ending, Launch, RunRequest, SlurmJob
from gpulake.schemas.templates import Parameters
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.slurm.client import REFUSED_VARIABLES, ending_by_slurm, ending_without_word
from gpulake.tasks.launch.slurm.job import Job, Submission
from gpulake.tasks.launch.slurm.job_folder import JobFolder, JobOrder, abandoned_folders
from gpulake.tasks.sample.replay import Replay


class SlurmLauncher(Launcher):
    def __init__(self, config: Config, name: str, cancelled: Cancellation, stack: ExitStack) -> None:
        super().__init__(config, name, cancelled, stack)
        self._name, self._stack = name, stack
        self._folders: dict[str, JobFolder] = {}
        self._to_remove: JobFolder | None = None

    @staticmethod
    def check(config: Config, name: str) -> None:
        LocalLauncher.check(config, name)
        if variable := next(filter(os.environ.get, REFUSED_VARIABLES), None):
            raise UsageError(f"gpulake cannot follow a job with {variable} set. Unset it.")
        if not all(map(shutil.which, ("sbatch", "squeue", "scancel"))):
            raise UsageError(f'"{name}" runs on Slurm, and sbatch is not on PATH. Run it from a login node.')

    @staticmethod
    def diagnose(config: Config, request: RunRequest, values: Parameters, devices: Sequence[Device]) -> str:
        folder = _folder_of(config, request)
        folder.create()
        try:
            _submission(config, request, values, folder).try_out()
        finally:
            folder.remove()
        return f"Slurm accepts its job. The nodes must see {folder.path.parent}."

    @staticmethod
    def limit_name(config: Config, name: str) -> str:
        return f"gpulake-cluster-{config.cluster}"

    @staticmethod
    def why_still_awaited(run: Run) -> str | None:
        if run.slurm is None or JobFolder(Path(run.slurm.folder)).order() is None:
            return None
        return f"Run {run.run_id} waits in the spool for its Slurm job. `gpulake run {run.benchmark}` reattaches to it."

    def unfinished(self, usual: RunRequest) -> Iterator[RunRequest]:
        shared = _folder_of(self.config, usual).path.parent
        for folder, order in abandoned_folders(shared, _label(self.config, self._name)):
            self._stack.callback(folder.let_go)
            if self.cancelled:
                return
            log.info(f"Reattaching to the Slurm job of run {order.request.run_id}")
            self._folders[order.request.run_id] = folder
            yield replace(order.request, flow_run_id=usual.flow_run_id)

    def lasting_folder(self, request: RunRequest) -> Path:
        if request.run_id not in self._folders:
            folder = self._folders[request.run_id] = _folder_of(self.config, request)
            folder.create()
            self._stack.callback(folder.let_go)
        return self._folders[request.run_id].path

    def release(self) -> None:
        if self._to_remove:
            self._to_remove.remove()
            self._to_remove = None

    def _run(self, order: LaunchOrder, checkpoint: Checkpoint) -> None:
        folder = self._folders[order.request.run_id]
        checkpoint.save(replace(checkpoint.launch, slurm=SlurmJob(folder=str(folder.path))))
        for earlier in self._entries_left_of(order.request.run_id):
            order.entry.inherit_secrets(earlier)
            earlier.discard()
        try:
            job = self._submit(order, checkpoint.launch, folder)
        except (LaunchError, CancelledError):
            self._to_remove = folder
            raise
        submitted = replace(checkpoint.launch, slurm=SlurmJob(folder=str(folder.path), job_id=job.job_id))

        def on_look() -> None:
            """The run has not ended for the spool until its files are there."""
            launch = replace(folder.launch() or submitted, ended_at=None, status="crashed")
            if launch != checkpoint.launch:
                checkpoint.save(launch)

        stopped = job.follow_job(_settings(self.config, self._name).start_timeout, on_look)
        notes = _copy_back(folder, order.entry, self.benchmark.largest_output_file)
        if job.was_suspended:
            notes.append("Slurm suspended the job for a while, and its figures include that time.")
        launch = _ended(folder.launch(), submitted, stopped, job, folder)
        checkpoint.save(replace(launch, notes=[*launch.notes, *notes]))
        self._to_remove = folder

    def _submit(self, order: LaunchOrder, launch: Launch, folder: JobFolder) -> Job:
        values = {**order.values, "output_dir": str(folder.output)}
        is_reattached = folder.order() is not None
        if not is_reattached:
            if self.cancelled:
                raise CancelledError(f"Cancelled by {self.cancelled.by} before the job was submitted.")
            folder.save_order(
                JobOrder(request=order.request, benchmark=self.benchmark, values=values, size=order.size, launch=launch)
            )
        job = Job(_submission(self.config, order.request, values, folder), self.cancelled)
        job.submit_job(may_exist=is_reattached)
        return job


def _ended(told: Launch | None, submitted: Launch, stopped: Ending | None, job: Job, folder: JobFolder) -> Launch:
    """`told` is the word of the job's first node, and `stopped` says why gpulake ended the job.

    The node sees only a signal where Slurm or gpulake ends the job, so their word comes first.
    """
    launch = told or submitted
    ending = stopped or ending_by_slurm(job.seen, folder, has_succeeded=launch.status == "succeeded")
    if launch.ended_at is not None:
        return launch.ended(replace(ending, exit_code=launch.exit_code), launch.ended_at) if ending else launch
    has_started = (folder.logs / "command.log").exists()
    last_sample_at = max(Replay(folder.journals).last_ts, launch.started_at + 1)
    ending = ending or ending_without_word(folder, has_begun=told is not None)
    return launch.ended(ending, at=last_sample_at if has_started else launch.started_at)


def _copy_back(folder: JobFolder, entry: Entry, largest_bytes: int) -> list[str]:
    """The job's folder keeps its own, in case gpulake dies meanwhile. Returns notes on what stayed behind."""
    too_large = [path for path in files_in(folder.output) if path.stat().st_size > largest_bytes]
    places = {folder.logs: entry.attachments, folder.journals: entry.journals, folder.output: entry.output}
    for source, target in places.items():
        for path in set(files_in(source)).difference(too_large):
            _copy(path, target / path.relative_to(source))
    if folder.slurm_log.exists() and folder.slurm_log.stat().st_size:
        _copy(folder.slurm_log, entry.attachments / folder.slurm_log.name)
    names = ", ".join(str(path.relative_to(folder.output)) for path in too_large)
    return [f"These files of output_dir are too large to land: {names}. Raise keep_output."] if names else []


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):  # They may be on two filesystems.
        os.link(source, target)
        return
    shutil.copy2(source, target)


def _settings(config: Config, name: str) -> Slurm:
    settings = config.benchmark(name).slurm
    assert settings
    return settings


def _label(config: Config, name: str) -> str:
    return f"{name}-{config.job_mark(name)}"


def _folder_of(config: Config, request: RunRequest) -> JobFolder:
    shared = shared_folder(_settings(config, request.benchmark))
    return JobFolder(shared / f"{_label(config, request.benchmark)}-{request.run_id}")


def _submission(config: Config, request: RunRequest, values: Parameters, folder: JobFolder) -> Submission:
    name = f"gpulake-{request.benchmark}-{request.run_id[-8:]}"
    benchmark = config.benchmark(request.benchmark)
    return Submission(name, _settings(config, request.benchmark), values, folder, benchmark.folder)


def shared_folder(settings: Slurm) -> Path:
    """One that the nodes see too."""
    return settings.shared_folder or state_folder() / "slurm"
