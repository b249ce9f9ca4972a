"""Using gpulake as a person does, from a folder of their own."""

import io
import json
import logging
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

import psutil
import pytest
import yaml

from gpulake import Lake
from gpulake.cli import main
from tests.support.servers import ROOT

COMMAND = [sys.executable, "-m", "gpulake"]
SHARED = ROOT.parent / "shared/data"

needs_shared_data = pytest.mark.skipif(not SHARED.is_dir(), reason="the third-party captures are not here")


@dataclass
class Finished:
    code: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


class User:
    def __init__(self, folder):
        self.folder = folder

    def configure(self, **config):
        (self.folder / "gpulake.yaml").write_text(yaml.safe_dump(config, sort_keys=False))

    def __call__(self, *words, code=0):
        """Run the command line within this process, which saves starting Python."""
        out, err = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
        argv = ["gpulake", *map(str, words)]
        with patch("sys.argv", argv), redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as exit_:
            main()
        logging.getLogger("gpulake").handlers.clear()
        return self._checked(Finished(exit_.value.code or 0, out.buffer.getvalue().decode(), err.getvalue()), code)

    def start(self, *words, **options):
        """Run it as a process of its own."""
        command = [*COMMAND, *map(str, words)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)

    def finish(self, process, code=0):
        out, err = process.communicate(timeout=300)
        return self._checked(Finished(process.returncode, out, err), code)

    def rows(self, query, *parameters, lake=None):
        return Lake(lake).sql(query, parameters or None).to_pylist()

    def one(self, query, *parameters):
        (row,) = self.rows(query, *parameters)
        return row if len(row) > 1 else next(iter(row.values()))

    def pairs(self, query, *parameters):
        """The first column's values, each with the second's."""
        rows = [tuple(row.values()) for row in self.rows(query, *parameters)]
        assert len(dict(rows)) == len(rows), rows
        return dict(rows)

    def spooled(self):
        return list(self.folder.parent.glob("state/gpulake/spool/*"))

    def figures(self):
        return self.pairs("SELECT metric, value FROM results WHERE origin = 'telemetry'")

    @staticmethod
    def _checked(finished, code):
        assert finished.code == code, f"exit code {finished.code}\n{finished.out}\n{finished.err}"
        assert "Traceback" not in finished.err, finished.err
        return finished


def python(code):
    return [sys.executable, "-c", code]


def until(condition, seconds=200, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(pause)
    return outcome


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
