"""A real Trino on loopback, from conda-forge, with one Hive catalog whose permissions are the default ones."""

import os
from contextlib import contextmanager
from pathlib import Path

import requests

from gpulake.tasks.launch.server import free_port, serving
from tests.support.servers import S3_ENVIRONMENT, conda_program
from tests.support.user import until


def installation():
    """The conda environment that TRINO_PREFIX names, or else one that is fetched. It has Java too."""
    if prefix := os.environ.get("TRINO_PREFIX"):
        return Path(prefix)
    return Path(conda_program("trino-server", "trino-server")).parents[1]


@contextmanager
def server(folder, s3_endpoint, time_zone):
    """Yields its port."""
    prefix, port = installation(), free_port()
    home = prefix / "opt/trino-server"
    (folder / "etc/catalog").mkdir(parents=True)
    (folder / "plugin").mkdir()
    (folder / "plugin/hive").symlink_to(home / "plugin/hive")  # Loading the others would take minutes.
    node = {
        "coordinator": "true",
        "node.environment": "test",
        "node.id": "one",
        "node.internal-address": "127.0.0.1",
        "node.bind-ip": "127.0.0.1",
        "http-server.http.port": port,
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://127.0.0.1:{port}",
        "plugin.dir": folder / "plugin",
    }
    catalog = {
        "connector.name": "hive",
        "hive.metastore": "file",
        "hive.metastore.catalog.dir": f"file://{folder}/metastore",
        "hive.s3.endpoint": s3_endpoint,
        "hive.s3.region": S3_ENVIRONMENT["AWS_DEFAULT_REGION"],
        "hive.s3.path-style-access": "true",
        "hive.s3.aws-access-key": S3_ENVIRONMENT["AWS_ACCESS_KEY_ID"],
        "hive.s3.aws-secret-key": S3_ENVIRONMENT["AWS_SECRET_ACCESS_KEY"],
    }
    _write_properties(folder / "etc/config.properties", node)
    _write_properties(folder / "etc/catalog/hive.properties", catalog)
    command = [
        str(prefix / "bin/java"),
        "-Xmx2G",
        "-XX:TieredStopAtLevel=1",
        "-XX:ReservedCodeCacheSize=256M",
        "-Djdk.attach.allowAttachSelf=true",
        f"-Duser.timezone={time_zone}",
        "-Dconfig=etc/config.properties",
        f"--class-path={home}/lib/*",
        "io.trino.server.TrinoServer",
    ]
    info = f"http://127.0.0.1:{port}/v1/info"
    with serving(command, info, folder, S3_ENVIRONMENT):
        until(lambda: _has_started(info), pause=0.5)
        yield port


def _has_started(info):
    answer = requests.get(info, timeout=30)
    return answer.ok and not answer.json()["starting"]


def _write_properties(path, properties):
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
