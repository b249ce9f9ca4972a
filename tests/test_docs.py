"""The docs are current, and what they show runs."""

import re
import shlex
from pathlib import Path

import pytest

from docs.generate import pages
from gpulake.schemas.config.file import load_config
from tests.support.servers import ROOT
from tests.support.transcripts import blocks

PAGES = [*sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
DOCS = [ROOT / "README.md", *sorted(ROOT.glob("docs/guides/*.md")), *PAGES]


def test_the_generated_pages_are_current():
    assert [path.name for path, text in pages() if path.read_text() != text] == [], "run `make docs`"


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for path in DOCS:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
            target = path.parent / file if file else path
            headings = (
                []
                if target.exists() and target.suffix != ".md"
                else re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            )
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
    assert all(f"({path.relative_to(ROOT)})" in DOCS[0].read_text() for path in ROOT.glob("docs/**/*.md"))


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


def test_the_prolog_and_epilog_in_the_docs_are_the_ones_that_the_tests_run():
    scripts = [(ROOT / "examples/slurm" / name).read_text() for name in ("prolog.sh", "epilog.sh")]
    assert all(script in (ROOT / "docs/slurm.md").read_text() for script in scripts)
