import gzip
import random

import pytest

from gpulake.base.secrets import files
from gpulake.base.secrets.files import FileCleaner
from gpulake.base.secrets.redaction import Secrets
from tests.support.secrets import BINARY_FORMS, in_sqlite, zipped

SECRET = 'plänted"secret'


@pytest.fixture
def clean(tmp_path):
    """Call it with a file's bytes. It returns why the file stays out, or else its bytes afterwards."""
    cleaner = FileCleaner(Secrets([SECRET]), tmp_path / "scratch")

    def call(data):
        (tmp_path / "file").write_bytes(data)
        return cleaner.clean(tmp_path / "file") or (tmp_path / "file").read_bytes()

    return call


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_text_is_cleaned_in_its_own_encoding(clean, encoding):
    assert clean(f"key {SECRET}\n".encode(encoding)) == "key [redacted]\n".encode(encoding)


@pytest.mark.parametrize("form", BINARY_FORMS)
def test_a_binary_file_stays_out_only_if_it_holds_a_secret(clean, form):
    harmless = BINARY_FORMS[form]("nothing to see here")
    assert (clean(BINARY_FORMS[form](SECRET)), clean(harmless)) == ("secret", harmless)


def test_a_hub_token_that_gpulake_was_never_told_of_keeps_its_file_out(clean):
    assert clean(BINARY_FORMS["torch.bin"]("hf_" + "aB" * 17)) == "secret"


def test_a_secret_that_sqlite_cuts_between_two_pages_is_found(clean):
    databases = [in_sqlite("x" * place + SECRET + "x" * (6000 - place)) for place in range(1900, 1940)]
    cut = [data for data in databases if SECRET.encode() not in data]
    assert cut and {clean(data) for data in cut} == {"secret"}


def test_noise_is_no_secret(clean):
    noise = b"\0" + random.Random(0).randbytes(8 << 20)
    assert clean(noise) == noise


def test_what_cannot_be_searched_stays_out(clean, monkeypatch):
    monkeypatch.setattr(files, "MOST_UNPACKED", 1 << 20)
    nested = b"text"
    for _ in range(6):
        nested = gzip.compress(nested)
    assert [clean(data) for data in (zipped(bytes(2 << 20)), nested)] == ["too_large"] * 2
    assert [clean(data) for data in (gzip.compress(b"cut short")[:-9], b"7z\xbc\xaf\x27\x1c")] == ["unreadable"] * 2
