"""Outside text stays text in each form of rows."""

import csv
import io
import json

import pyarrow as pa
import pytest

from gpulake.tasks.report.terminal.rows import print_rows

ESCAPES = "a\x1b[2Jb\x1b]0;title\x07c\x9bd\u202ee"


def printed(capsys, form, text, column="reason"):
    print_rows(pa.table({column: [text], "n": [-1]}), form)
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("fan\r=1+1", "fan\r=1+1"),
        ("fan\r\n=1+1", "fan\r\n=1+1"),
        ("\r=1+1", "'\r=1+1"),
        (" =1+1", "' =1+1"),
        ("\x1b[0m=1+1", "'=1+1"),
        ('a,"b"', 'a,"b"'),
        ("-1.5", "-1.5"),
        (ESCAPES, "abcde"),
    ],
)
def test_text_is_one_cell_of_csv_and_no_formula(capsys, text, cell):
    rows = list(csv.reader(io.StringIO(printed(capsys, "csv", text, column=text), newline="")))
    assert rows == [[cell, "n"], [cell, "-1"]]


def test_json_keeps_control_codes_as_escapes(capsys):
    text = printed(capsys, "json", ESCAPES)
    assert text.isascii() and json.loads(text) == [{"reason": ESCAPES, "n": -1}]


def test_a_table_has_no_control_code_in_its_cells_or_its_heading(capsys):
    assert printed(capsys, "table", ESCAPES, column=ESCAPES).split() == ["abcde", "n", "-----", "--", "abcde", "-1"]
