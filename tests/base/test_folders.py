import os
from unittest.mock import patch

from gpulake.base import folders


def test_a_container_with_no_home_and_no_passwd_entry_can_run_and_query(user, monkeypatch, tmp_path):
    for name in ("HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(folders.tempfile, "tempdir", str(tmp_path))
    with patch("pwd.getpwuid", side_effect=KeyError):
        user("run", "--name", "x", "--", "true")
        assert "succeeded" in user("runs").out
    assert (tmp_path / f"gpulake-{os.getuid()}").is_dir()
