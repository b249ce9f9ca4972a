"""A real Slurm on loopback: its controller, and two nodes whose two GPUs are links to /dev/null and /dev/zero."""

import getpass
import os
import secrets
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from gpulake.tasks.launch.local import ProcessTree
from gpulake.tasks.launch.server import free_port
from tests.support.servers import debian_folder, library_path
from tests.support.slurm_accounting import start_accounting
from tests.support.user import until

PACKAGES = ["slurmctld", "slurmd", "slurm-client", "munge", "libmunge2", "slurm-wlm-basic-plugins"]
NODES = ["node1", "node2"]

# Nothing here touches the machine's cgroups, so memory is limited by polling.
SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock
PluginDir={plugins}
PlugStackConfig=/dev/null
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1000
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=10
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=gpu
{nodes}
PartitionName=gpu Nodes=ALL Default=YES MaxTime=60 State=UP
PartitionName=urgent Nodes=ALL PriorityTier=10 State=UP
"""


class Slurm:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        programs = debian_folder("slurm", *PACKAGES)
        self.programs, self.plugins = programs / "usr", next(programs.glob("usr/lib/*/slurm-wlm"))
        self._ports = {name: free_port() for name in ("controller", *NODES)}
        self.variables = {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": os.pathsep.join([str(self.programs / "bin"), os.environ["PATH"]]),
            "LD_LIBRARY_PATH": os.pathsep.join([library_path(programs), str(self.plugins)]),
        }
        self._controller = None

    def __call__(self, *command):
        """What one of Slurm's commands prints."""
        env = os.environ | self.variables
        return subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True).stdout.strip()

    def jobs(self, states="all"):
        """Each job's state, by its id."""
        lines = self("squeue", "--noheader", f"--states={states}", "--format=%i %T").splitlines()
        return dict(line.split() for line in lines)

    def occupy(self, *options):
        return self("sbatch", "--parsable", "--output=/dev/null", *options, "--wrap=sleep 600")

    def clear(self):
        self("scancel", f"--user={getpass.getuser()}")
        until(lambda: not self.jobs("pending,running,completing"), pause=0.2)
        self.await_idle_nodes()

    def write_settings(self, more=""):
        node = "NodeName={} NodeHostname=localhost NodeAddr=127.0.0.1 Port={} CPUs=8 RealMemory=16000 Gres=gpu:fake:2"
        nodes = "\n".join(node.format(name, self._ports[name]) for name in NODES)
        places = {"folder": self.folder, "plugins": self.plugins, "port": self._ports["controller"]}
        text = SETTINGS.format(user=getpass.getuser(), nodes=nodes, **places)
        (self.folder / "slurm.conf").write_text(text + more)

    def start(self, program, *flags, programs=None):
        """Debian's daemons have names of their own."""
        programs = programs or self.programs
        path = next(programs.glob(f"sbin/{program}-wlm"), programs / "sbin" / program)
        link = self.folder / program
        if not link.exists():
            link.symlink_to(path)
        tree = self._stack.enter_context(closing(ProcessTree()))
        tree.start([str(link), *flags], self.variables, self.folder, self.folder / f"{program}.log")
        return tree

    def start_controller(self, *flags):
        self._controller = self.start("slurmctld", "-D", *flags)
        until(lambda: "UP" in self("scontrol", "ping"), pause=0.1)

    def stop_controller(self):
        self._controller.stop()

    def await_idle_nodes(self):
        until(lambda: self("sinfo", "--noheader", "--partition=gpu", "--format=%t %D") == "idle 2", pause=0.1)


@contextmanager
def slurm_cluster(has_accounting=False):
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:  # A socket's path must be short.
        folder = Path(name)
        folder.chmod(0o755)
        slurm = Slurm(folder, stack)
        slurm.write_settings()
        for place in ("state", *(f"spool-{node}" for node in NODES)):
            (folder / place).mkdir()
        (folder / "gpu0").symlink_to("/dev/null")
        (folder / "gpu1").symlink_to("/dev/zero")
        (folder / "gres.conf").write_text(f"Name=gpu Type=fake File={folder}/gpu[0-1] Flags=nvidia_gpu_env\n")
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\nCgroupAutomount=no\n")
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        (folder / "munge.key").chmod(0o600)
        (folder / "slurmstepd").symlink_to(next(slurm.programs.glob("sbin/slurmstepd*")))

        files = {"socket": "munge.sock", "key-file": "munge.key", "pid-file": "munge.pid", "seed-file": "munge.seed"}
        slurm.start("munged", "-F", "-f", *(f"--{flag}={folder / file}" for flag, file in files.items()))
        until((folder / "munge.sock").exists)
        if has_accounting:
            start_accounting(slurm)
        slurm.start_controller("-c")
        for node in NODES:
            slurm.start("slurmd", "-D", "-N", node, "-d", str(folder / "slurmstepd"))
        slurm.await_idle_nodes()
        yield slurm
