"""MariaDB and slurmdbd for a `Slurm`, and the documented prolog and epilog on its nodes."""

import getpass

from gpulake.tasks.launch.server import free_port
from tests.support.servers import ROOT, debian_folder, library_path
from tests.support.user import until

PACKAGES = ["slurmdbd", "slurm-wlm-mysql-plugin", "mariadb-server-core", "mariadb-common", "libmariadb3"]

DAEMON = """
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort={port}
CommunicationParameters=NoInAddrAny
SlurmUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock
PluginDir={plugins}
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort={database_port}
StorageUser=root
"""
CONTROLLER = """
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={port}
AccountingStoragePass={folder}/munge.sock
AccountingStorageTRES=gres/gpu
Prolog={folder}/prolog.sh
Epilog={folder}/epilog.sh
"""


def start_accounting(slurm):
    """Before its controller starts. Each node's GPUs have their jobs in `mapping-NODE`."""
    folder, programs = slurm.folder, debian_folder("slurm-accounting", *PACKAGES)
    places = {"folder": folder, "port": free_port(), "database_port": free_port(), "user": getpass.getuser()}
    plugins = f"{slurm.plugins}:{next(programs.glob('usr/lib/*/slurm-wlm'))}"
    slurm.variables["LD_LIBRARY_PATH"] += f":{library_path(programs)}"

    (folder / "database").mkdir()
    flags = [f"--datadir={folder}/database", f"--socket={folder}/database.sock", f"--port={places['database_port']}"]
    flags += ["--bind-address=127.0.0.1", "--skip-grant-tables", "--innodb-flush-log-at-trx-commit=0"]
    flags += [f"--user={places['user']}", f"--basedir={programs}/usr"]
    slurm.start("mariadbd", "--no-defaults", *flags, programs=programs / "usr")
    until((folder / "database.sock").exists, seconds=60)

    (folder / "slurmdbd.conf").write_text(DAEMON.format(plugins=plugins, **places))
    (folder / "slurmdbd.conf").chmod(0o600)
    for name in ("prolog.sh", "epilog.sh"):
        script = (ROOT / "examples/slurm" / name).read_text()
        (folder / name).write_text(script.replace("/run/dcgm-job-mapping", f"{folder}/mapping-$SLURMD_NODENAME"))
        (folder / name).chmod(0o755)
    slurm.write_settings(CONTROLLER.format(**places))
    slurm.start("slurmdbd", "-D", programs=programs / "usr")
    until(lambda: slurm("sacctmgr", "--noheader", "list", "tres"), seconds=60, pause=0.2)
