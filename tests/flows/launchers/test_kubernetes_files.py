"""How a Job's output_dir and logs are copied back."""

import hashlib
import os
import time

import pytest

from tests.support.http import fragile_link
from tests.support.jobs import SPEED, configure, copied_log, kill, until_file
from tests.support.user import until

RESULT = """mkdir "$0/a"; echo '{"speed": 1}' > "$0/a/r.json\""""
RESULTS = SPEED | {"path": "{{ output_dir }}/a/r.json"}


@pytest.fixture
def first_rights(cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.first_release_config()))


def brought_home(user):
    user("get", "latest", "back")
    folder = user.folder / "back/output"
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def notes(user):
    return user.one("SELECT notes FROM runs")


@pytest.mark.real
def test_hundreds_of_megabytes_come_home_whole_and_stay_out_of_the_clusters_logs(user, cluster):
    script = f'yes "a request" | head -c 200000000 > "$0/requests.txt"; {RESULT}'
    configure(user, script, results=RESULTS, keep_output="300MB")
    user("run")
    assert (
        hashlib.sha256(brought_home(user)["requests.txt"]).digest()
        == hashlib.sha256(b"a request\n" * 20_000_000).digest()
    )
    assert notes(user) == "[]"
    assert [line for _, line in cluster.kubelet.container("gpulake-output").lines] == [b"gpulake: waiting\n"]


def test_files_keep_their_names_whatever_those_are(user, cluster):
    names = ["-rf", "two words", "größe.txt", "$(date)", "back\\slash", "deep/er/file"]
    source = user.folder / "source"
    files = {f"{name}{size}": os.urandom(size) for name in names for size in (0, 100, 100_000)}
    for name, data in files.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_bytes(data)
    configure(user, f'cp -r {source}/. "$0"; ln -s /etc/passwd "$0/link"')
    user("run")
    assert (brought_home(user), notes(user)) == (files, "[]")


def test_a_copy_that_is_damaged_on_its_way_is_made_again(user, cluster):
    data = os.urandom(300_000)
    (user.folder / "blob").write_bytes(data)
    damaged = []

    def flip_a_bit_once(chunk):
        if damaged or len(chunk) < 20_000:
            return chunk
        damaged.append(chunk)
        return chunk[:10_000] + bytes([chunk[10_000] ^ 1]) + chunk[10_001:]

    cluster.kubelet.on_the_wire = flip_a_bit_once
    configure(user, f'cp {user.folder}/blob "$0"')
    user("run")
    assert (len(damaged), brought_home(user), notes(user)) == (1, {"blob": data}, "[]")


def test_a_file_that_can_neither_be_read_as_a_result_nor_land_is_named_and_not_copied(user, cluster):
    configure(user, f'truncate -s 20G "$0/checkpoint"; {RESULT}', results=RESULTS)
    user("run")
    assert list(brought_home(user)) == ["a/r.json"]
    assert "These stayed behind: checkpoint. Raise keep_output." in notes(user)


def test_a_run_that_times_out_brings_what_it_had_written(user, cluster):
    configure(user, f"{RESULT}; sleep 99", timeout="2s")
    user("run", code=1)
    assert (list(brought_home(user)), cluster.leftovers()) == (["a/r.json"], [])


def test_where_exec_fails_the_sidecar_prints_the_folder(user, cluster):
    cluster.kubelet.refuses_exec = True
    configure(user, RESULT, results=RESULTS, kubernetes={"output_timeout": "2s"})
    user("run")
    assert (user.one("SELECT value FROM results WHERE metric = 'speed'"), notes(user)) == (1, "[]")


def test_under_the_first_releases_rights_6000_kib_come_home_without_rotating_the_log(user, cluster, first_rights):
    configure(user, f'head -c {6000 << 10} /dev/urandom > "$0/blob"; {RESULT}', results=RESULTS)
    assert "only 6 MiB of output_dir are copied back" in user("doctor").out
    user("run")
    assert (len(brought_home(user)["blob"]), notes(user)) == (6000 << 10, "[]")
    assert cluster.kubelet.started[0]["spec"]["terminationGracePeriodSeconds"] == 30


def test_under_the_first_releases_rights_the_smallest_files_come_and_the_rest_are_named(user, cluster, first_rights):
    script = f'for n in $(seq 10 69); do head -c 10000$n /dev/urandom > "$0/part $n"; done; {RESULT}'
    configure(user, script, results=RESULTS)
    user("run")
    assert sorted(brought_home(user)) == ["a/r.json", *(f"part {number}" for number in range(10, 16))]
    assert "These stayed behind: part 16, part 17, part 18, part 19, part 20 and 49 others." in notes(user)
    assert "Apply deployments/kubernetes/rbac.yaml" in notes(user)


@pytest.mark.parametrize("rights", ["today's", "the first release's"])
def test_what_tar_complains_of_is_the_runs_note(user, cluster, monkeypatch, request, rights):
    if rights != "today's":
        request.getfixturevalue("first_rights")
    broken_tar = user.folder / "tar"
    broken_tar.write_text("#!/bin/sh\necho 'tar: ./a/r.json: Cannot open: Permission denied' >&2; exit 2\n")
    broken_tar.chmod(0o755)
    monkeypatch.setenv("PATH", str(user.folder), prepend=os.pathsep)
    configure(user, RESULT)
    user("run")
    assert "tar: ./a/r.json: Cannot open: Permission denied" in notes(user)


def test_a_dropped_watch_and_an_outage_cost_no_line_of_the_log(user, cluster, monkeypatch):
    configure(user, f"seq 1 3; {until_file(user, 'more')}; seq 4 6; {until_file(user, 'go')}; seq 7 9")
    with fragile_link(cluster.port) as (port, is_down):
        config = cluster.kubeconfig("far", cluster.token_of("gpulake-worker"), f"https://127.0.0.1:{port}")
        monkeypatch.setenv("KUBECONFIG", str(config))
        process = user.start("run")
        until(lambda: copied_log(user))
        is_down.set()
        (user.folder / "more").touch()
        until(lambda: "Cannot reach Kubernetes" in process.stderr.readline())
        is_down.clear()
        (user.folder / "go").touch()
        user.finish(process)
    assert (user("show", "latest", "--log").out.split(), notes(user)) == (list("123456789"), "[]")


def test_a_log_is_followed_into_its_next_file_when_the_kubelet_rotates_it(user, cluster):
    configure(user, f"n=0; until [ -e {user.folder}/go ]; do echo $((n += 1)); sleep 0.1; done")
    process = user.start("run")
    until(lambda: copied_log(user))
    container = cluster.kubelet.container("benchmark")
    container.rotate_log()
    _, first_of_next_file = until(lambda: container.lines)[0]
    until(lambda: first_of_next_file.decode() in copied_log(user).splitlines(keepends=True))
    (user.folder / "go").touch()
    user.finish(process)
    numbers = list(map(int, user("show", "latest", "--log").out.split()))
    assert (numbers, notes(user)) == (list(range(1, int(container.lines[-1][1]) + 1)), "[]")


def test_a_reattach_keeps_the_lines_that_were_read_and_marks_where_some_were_rotated_away(user, cluster):
    configure(user, f"seq 1 3; {until_file(user, 'more')}; seq 4 6; {until_file(user, 'go')}; seq 7 9")
    process = user.start("run")
    until(lambda: "3" in copied_log(user))
    time.sleep(0.2)  # Its bookmark is written just after.
    kill(process)
    container = cluster.kubelet.container("benchmark")
    (user.folder / "more").touch()
    until(lambda: len(container.lines) == 6)
    container.rotate_log()
    (user.folder / "go").touch()
    user("run")
    lines = user("show", "latest", "--log").out.splitlines()
    assert (lines[:3], lines[4:]) == (list("123"), list("789"))
    assert lines[3].endswith("may be missing here]")
    assert "lines may be missing in 1 place" in notes(user)
