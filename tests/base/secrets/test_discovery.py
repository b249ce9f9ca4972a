import pytest

from gpulake.base.secrets.discovery import secrets_in_arguments, secrets_in_settings, secrets_in_variables, worth_hiding


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("PGPASSWORD", "planted", "planted"),
        ("DB_PASS", "planted", "planted"),
        ("OPENAI_KEY", "planted", "planted"),
        ("MYSQL_PWD", "planted", "planted"),
        ("DATABASE_URL", "postgres://me:plan%40ted@db/x", "plan@ted"),
        ("DSN", "host=db password=planted", "planted"),
        ("CURL_OPTIONS", "-s -u me:planted", "planted"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer planted,team=a", "planted"),
        ("REMOTE", "https://planted-in-place-of-a-user@git.example.invalid/a", "planted-in-place-of-a-user"),
    ],
)
def test_a_variable_gives_away_its_secret(name, value, secret):
    assert secret in secrets_in_variables({name: value})


def test_ordinary_variables_are_left_in_the_log():
    ordinary = {"PWD": "/srv/bench", "TOKENIZERS_PARALLELISM": "disabled", "KEYBOARD": "dvorak", "MAX_TOKEN": "4096"}
    assert worth_hiding(secrets_in_variables(ordinary)) == []


@pytest.mark.parametrize(
    "command",
    [
        ["serve", "--api-key", "planted"],
        ["serve", "--hf-token=planted"],
        ["sh", "-c", "serve --api-key 'planted' --port 8000"],
        ["curl", "-H", "Authorization: Bearer planted"],
        ["curl", "-H", "Authorization: Token planted"],
        ["curl", "-H", "X-Api-Key: planted"],
        ["sh", "-c", "curl -H 'Cookie: theme=dark; session=planted' localhost"],
        ["curl", "--cookie", "session=planted"],
        ["curl", "-u", "me:planted"],
        ["curl", "-ume:planted"],
        ["sh", "-c", "curl --user='me:planted' localhost"],
        ["bench", "--backend-args", '{"timeout": 30, "api_key": "planted"}'],
        ["sh", "-c", 'bench --args "{\\"apiKey\\":\\"planted\\"}"'],
        ["train", "+logger.wandb.api_key=planted"],
        ["env", "DB_PASS=planted", "serve"],
    ],
)
def test_an_argument_gives_away_its_secret(command):
    assert worth_hiding(secrets_in_arguments(command)) == ["planted"]


def test_a_password_may_have_spaces_or_be_in_base64():
    assert "two planted words" in secrets_in_arguments(["login", "--password", "two planted words"])
    assert "planted" in secrets_in_arguments(["curl", "-H", "Authorization: Basic bWU6cGxhbnRlZA=="])


def test_ordinary_arguments_are_left_in_the_log():
    command = ["serve", "--max-tokens", "1000000000", "--tokenizer", "meta-llama/Llama-3", "--eos-token", "<|im_end|>"]
    assert worth_hiding(secrets_in_arguments([*command, "-u", "train.py", "sort_key=length", "-b", "128"])) == []


def test_a_setting_is_secret_by_its_name_or_by_what_it_holds():
    secret = {"api_key": "a", "hubToken": "b", "db_pass": "hunter22", "url": "http://me:c@host", "password": 12345678}
    plain = {"pass": "backward", "eos_token": "</s>", "use_token": True, "token": 4, "sort_key": "length"}
    assert secrets_in_settings(secret | plain) == {"a", "b", "c", "hunter22", "12345678"}


def test_a_long_value_that_is_no_secret_is_passed_over():
    assert secrets_in_variables({"CERTIFICATE": "A1" * 60_000}) == set()
