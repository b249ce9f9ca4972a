"""Bytes into text."""

import pytest

from gpulake.base.text import decode_text

TEXT = "latency é,5,µs\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(encoding):
    assert decode_text(TEXT.encode(encoding)) == TEXT


def test_one_bad_byte_spoils_nothing_but_itself():
    assert decode_text(TEXT.encode() + b"\xff" + TEXT.encode()) == f"{TEXT}ÿ{TEXT}"


def test_a_cut_within_a_character_leaves_that_character_out():
    assert decode_text("µs é".encode()[:-1], is_whole=False) == "µs "
