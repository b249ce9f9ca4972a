"""The docs are current, and what they show runs."""

import re
import shlex
from pathlib import Path

import pytest
from mkdocs.exceptions import Abort

from docs.build_site import build_site, gather
from docs.generate import pages
from gpulake.cli import COMMANDS
from gpulake.schemas.config.file import load_config
from tests.support.servers import ROOT
from tests.support.transcripts import blocks

START = [ROOT / "docs/start" / name for name in ("engineer.md", "analyst.md", "kubernetes.md", "slurm.md")]
PAGES = [*START, *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
DOCS = [ROOT / "README.md", *sorted(ROOT.glob("docs/guides/*.md")), *PAGES]


def test_the_generated_pages_are_current():
    assert [path.name for path, text in pages() if path.read_text() != text] == [], "run `make docs`"


def test_the_site_builds_with_every_page_and_fails_on_a_dead_link(tmp_path):
    build_site(ROOT, tmp_path / "site")
    assert "Find the best serving setting" in (tmp_path / "site/docs/guides/serving.html").read_text()
    listed = (ROOT / "docs/index.md").read_text()
    assert [
        path.name for path in ROOT.glob("docs/**/*.md") if f"({path.relative_to(ROOT / 'docs')})" not in listed
    ] == ["index.md"]

    gather(ROOT, tmp_path / "copy")
    page = tmp_path / "copy/docs/s3.md"
    page.write_text(f"{page.read_text()}\n[Gone](runs.md#no-such-heading)\n")
    with pytest.raises(Abort):
        build_site(tmp_path / "copy", tmp_path / "site")


def test_every_command_in_a_sentence_has_only_flags_that_exist():
    commands = {command.name: {flag for own in command.params for flag in own.opts} for command in COMMANDS}
    shown = [words.split() for path in DOCS for words in re.findall(r"`gpulake ([a-z][^`]*)`", path.read_text())]
    assert len(shown) > 50
    for name, *words in shown:
        assert {word for word in words if re.match("--.", word)} <= commands[name], (name, words)


def test_every_configuration_shown_is_valid(tmp_path, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_TOKEN", "t")
    shown = [text for path in DOCS for text in blocks("yaml", path)]
    for text in (*shown, *map(Path.read_text, ROOT.glob("examples/*/gpulake.yaml"))):
        (tmp_path / "gpulake.yaml").write_text(text)
        config = load_config(tmp_path / "gpulake.yaml")
        assert config.benchmarks or config.owner_labels or config.collect.profiles or config.advise.prices.gpu


@pytest.mark.slow
def test_every_command_query_and_file_shown_works(user):
    """The README's and the guides' commands have tests of their own."""
    for path in PAGES:
        for line in "".join(blocks("console", path)).splitlines():
            if line.startswith("$ gpulake"):
                assert user(*shlex.split(line)[2:]).out
        for text in blocks("csv", path):
            Path("shown.csv").write_text(text)
            assert "Imported 1 run" in user("import", "shown.csv").out
    # The cookbook needs a fuller lake, and has a test of its own.
    queries = [text for path in DOCS if path.name != "queries.md" for text in blocks("sql", path)]
    assert len([user("sql", query) for query in queries]) >= 1
    for code in (text for path in DOCS for text in blocks("python", path)):
        exec(code, {})
