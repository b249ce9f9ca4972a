"""A container of the stand-in kubelet: a plain process, with a log that is kept as the real one keeps it."""

import os
import re
import subprocess
import threading
from datetime import UTC, datetime, timedelta, timezone

NODE_ZONE = timezone(timedelta(hours=9))
LOG_FILE_BYTES = 10 << 20
LINE_PREFIX_BYTES = 40  # The runtime writes a time and a stream before each line.


def stamp():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


class Container:
    def __init__(self, spec, pod, volumes):
        self._mounts = {mount["mountPath"]: volumes.get(mount["name"]) for mount in spec.get("volumeMounts", ())}
        self._env = {"PATH": os.environ["PATH"]}
        for variable in spec.get("env", ()):
            self._env[variable["name"]] = self._expanded(variable.get("value", ""))
        if index := pod["metadata"]["annotations"].get("batch.kubernetes.io/job-completion-index"):
            self._env["JOB_COMPLETION_INDEX"] = index
        self.started_at = stamp()
        self.lines = []
        """Of its log's newest file, each with its time."""
        self._file_bytes = 0
        command = [self._expanded(word) for word in (*spec["command"], *spec.get("args", ()))]
        self.process = self.run(command, stderr=subprocess.STDOUT)
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def run(self, command, stderr):
        command = [self._on_this_machine(word) for word in command]
        return subprocess.Popen(
            command, env=self._env, cwd="/", stdout=subprocess.PIPE, stderr=stderr, start_new_session=True
        )

    def rotate_log(self):
        self.lines, self._file_bytes = [], 0

    def stop(self, number):
        if self.process.poll() is None:
            os.killpg(self.process.pid, number)
        code = self.process.wait()
        self.reader.join(5)
        return 128 - code if code < 0 else code

    def _on_this_machine(self, text):
        for path, folder in self._mounts.items():
            text = text.replace(path, folder or path)
        return text

    def _expanded(self, text):
        def value_of(match):
            return self._env.get(match[1], match[0]) if match[1] else "$"

        return re.sub(r"\$\$|\$\((\w+)\)", value_of, self._on_this_machine(text))

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                if self._file_bytes > LOG_FILE_BYTES:
                    self.rotate_log()
                self.lines.append((datetime.now(NODE_ZONE), line))
                self._file_bytes += LINE_PREFIX_BYTES + len(line)
