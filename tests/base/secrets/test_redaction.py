import base64
import json
import random

import pytest

from gpulake.base.secrets.redaction import Secrets
from tests.support.secrets import SPELLINGS, random_secret

TOKEN = "tok" + "".join(f"{number:03}x" for number in range(100))


@pytest.mark.parametrize("shown", [TOKEN, TOKEN[:200], TOKEN[37:]])
def test_a_long_secret_is_hidden_also_where_it_was_cut_short(shown):
    assert Secrets([TOKEN]).redact(f"bad {shown}!") == "bad [redacted]!"


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_secret_is_hidden_in_each_spelling(spelling):
    secret = "pa\"ss'w\\örd &/<7>"
    assert b"".join(Secrets([secret]).redact_bytes(b"( " + SPELLINGS[spelling](secret) + b" )")) == b"( [redacted] )"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_secret_is_found_within_base64_wherever_it_starts(user):
    assert Secrets(["planted-password"]).are_in(base64.b64encode(f"{user}:planted-password".encode()))


@pytest.mark.parametrize(
    "line",
    [
        "> Authorization: Bearer {}",
        "{{'Authorization': 'Basic {}'}}",
        "> Cookie: session={}",
        "< Set-Cookie: id={}; Path=/",
        "Namespace(port=80, api_key=['{}'])",
        '{{"hub_token": "{}"}}',
        "+ export HF_TOKEN={}",
        "connecting to redis://:{}@cache",
    ],
)
def test_a_secret_that_nobody_named_shows_by_its_place(line):
    redacted = Secrets().redact(line.format("plantedValue1"))
    assert "planted" not in redacted and Secrets().redact(redacted) == redacted


def test_results_that_only_speak_of_tokens_stay_as_they_are():
    text = json.dumps({"token": "international", "eos_token": "endoftext", "time_to_first_token": 0.123456789})
    assert Secrets().redact(text) == text


def test_a_secret_is_found_at_any_place_in_much_data():
    generator = random.Random(0)
    noise = generator.randbytes(2 << 20)
    for length in (6, 10, 11, 40):
        secret = random_secret(generator, length)
        secrets = Secrets([secret])
        assert not secrets.are_in(noise)
        for place in (0, 1, 2, 3, (1 << 20) - 3, len(noise)):
            planted = noise[:place] + secret.encode() + noise[place:]
            assert b"".join(secrets.redact_bytes(planted)) == noise[:place] + b"[redacted]" + noise[place:]


def test_two_values_of_a_secret_setting_stay_two_and_each_is_always_the_same():
    secrets = Secrets(["planted-elsewhere"])
    settings = {"api_key": "one", "url": "http://me:pw@host/a", "ci": "planted-elsewhere", "size": 8}
    redacted = secrets.redact_settings(settings)
    assert redacted == {
        "api_key": "[redacted:3c489e]",
        "url": "http://me:[redacted:ea281e]@host/a",
        "ci": "[redacted:257267]",
        "size": 8,
    }
    assert secrets.redact_settings(redacted) == redacted
    assert secrets.redact_settings({"api_key": "two"})["api_key"] != redacted["api_key"]


def test_a_password_that_is_a_plain_word_is_hidden_in_text_and_left_in_names():
    secrets = Secrets(["postgres"])
    assert (secrets.redact("postgres-0"), secrets.unmistakable.redact_name("postgres-0")) == (
        "[redacted]-0",
        "postgres-0",
    )
