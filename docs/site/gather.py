"""Gathers the site's pages in build/pages: docs/, the README, the studies' figures and the API reference."""

import re
import shutil
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[2]
PAGES = ROOT / "build" / "pages"


def api_pages() -> dict[str, str]:
    """A page for each public module, and one for the names beside them. The source is read, never imported."""
    package = griffe.load("tfqnn", search_paths=[ROOT], allow_inspection=False)
    names = sorted(map(str, package.exports), key=str.lower)
    modules = [name for name in names if name in package.modules]
    pages = {"tfqnn": "# tfqnn\n" + "".join(f"\n::: tfqnn.{name}\n" for name in names if name not in modules)}
    for name in modules:
        summary = package[name].docstring.lines[0]
        members = "".join(f"\n::: tfqnn.{name}.{member}\n" for member in package[name].exports)
        pages[name] = f"# tfqnn.{name}\n\n{summary}\n{members}"
    return pages


def copy_page(source: Path, target: Path, old_folder: str, new_folder: str) -> None:
    """Links into `old_folder` lead into `new_folder` in the copy."""
    link = rf"(\]\((?:\.\./)*){re.escape(old_folder)}"
    target.write_text(re.sub(link, rf"\g<1>{new_folder}", source.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(ROOT / "docs", PAGES, ignore=shutil.ignore_patterns("site"))
    shutil.copytree(ROOT / "experiments/results/figures", PAGES / "figures")
    for path in PAGES.rglob("*.md"):
        copy_page(path, path, "../experiments/results/figures/", "figures/")
    copy_page(ROOT / "README.md", PAGES / "index.md", "docs/", "")
    for module, page in api_pages().items():
        (PAGES / "reference" / f"{module}.md").write_text(page, encoding="utf-8")
