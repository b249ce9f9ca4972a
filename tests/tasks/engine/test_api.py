"""Finding out whether Prefect is configured, without asking Prefect."""

import pytest

from gpulake.tasks.engine.api import prefect_is_configured


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("prefect.toml", 'api.url = "http://127.0.0.1:1/api"'),
        ("pyproject.toml", '[tool.prefect.api]\nurl = "http://127.0.0.1:1/api"'),
        (".env", "export PREFECT_API_URL='http://127.0.0.1:1/api'"),
    ],
)
def test_an_address_in_a_settings_file_is_found(user, file, text):
    assert not prefect_is_configured()
    (user.folder / file).write_text(text)
    assert prefect_is_configured()


def test_a_settings_file_that_cannot_be_read_stops_the_command(user):
    (user.folder / "prefect.toml").write_text('api.url = "http://127.0.0.1:1/api')
    assert "Cannot read prefect.toml" in user("run", "--name", "x", "--", "touch", "ran", code=2).err
    assert not (user.folder / "ran").exists()


def test_a_virtual_environment_called_dot_env_is_no_settings_file(user):
    (user.folder / ".env").mkdir()
    assert not prefect_is_configured()
