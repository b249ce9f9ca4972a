"""Builds the manual as a site, and fails on a dead link: python docs/build_site.py FOLDER"""

import logging
import re
import shutil
import sys
import tempfile
from pathlib import Path

from mkdocs.commands.build import build
from mkdocs.config import load_config

ROOT = Path(__file__).parent.parent


def gather(root: Path, folder: Path) -> None:
    """The pages, and the files that they link to, in the same places."""
    pages = [*root.glob("*.md"), *root.glob("docs/**/*.md"), *root.glob("examples/*/README.md")]
    linked = [page.parent / name for page in pages for name in re.findall(r"\]\(([^)#:]+)\)", page.read_text())]
    for path in {own.resolve() for own in (*pages, *linked) if own.is_file()}:
        copy = folder / path.relative_to(root.resolve())
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)


def build_site(root: Path, site: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        gather(root, Path(folder))
        build(load_config(str(ROOT / "docs/mkdocs.yml"), docs_dir=folder, site_dir=str(site.absolute())))


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    build_site(ROOT, Path(sys.argv[1]))
