"""Let the pages be plain Markdown, with nothing in them that only Sphinx can read.

The contents come from the front page's links. A link to a file or folder outside docs/, such as an
example, leads to a page that lists it.
"""

import os
import re
from pathlib import Path

from generated import heading, write_pages
from sphinx.application import Sphinx

LISTINGS = "generated/files"
UPWARD_LINK = re.compile(r"(?<=\]\()(\.\./[^)#\s]*)(#[^)\s]*)?(?=\))")
LANGUAGES = {".py": "python", ".toml": "toml", ".awk": "awk", ".md": "markdown", ".yml": "yaml"}


def outside_target(docs: Path, page: Path, link: str) -> Path | None:
    """Return a link's path in the repository, if that exists and is outside docs/."""
    target = (page.parent / link).resolve()
    if target.is_relative_to(docs) or not target.exists():
        return None
    return target.relative_to(docs.parent)


def listing_name(target: Path) -> str:
    return "-".join(target.parts).lstrip(".")


def listing(root: Path, target: Path) -> str:
    text = ":orphan:\n\n" + heading(f"``{target.as_posix()}``")
    is_folder = (root / target).is_dir()
    for file in sorted((root / target).iterdir()) if is_folder else [root / target]:
        # A run in an example's folder leaves its log there.
        if file.is_file() and ".db" not in file.suffix:
            text += heading(f"``{file.name}``", "-") if is_folder else ""
            text += f".. literalinclude:: /../{file.relative_to(root).as_posix()}\n"
            text += f"   :language: {LANGUAGES.get(file.suffix, 'none')}\n\n"
    return text


def write_listings(app: Sphinx) -> None:
    docs = Path(app.srcdir)
    targets = {
        outside_target(docs, page, link)
        for page in docs.rglob("*.md")
        for link, _ in UPWARD_LINK.findall(page.read_text("utf-8"))
    }
    pages = {listing_name(target): listing(docs.parent, target) for target in targets if target}
    write_pages(docs / LISTINGS, pages)


def link_to_listings(app: Sphinx, name: str, source: list[str]) -> None:
    docs = Path(app.srcdir)
    page = docs / name

    def redirected(link: re.Match[str]) -> str:
        if not (target := outside_target(docs, page, link[1])):
            return link[0]
        listed = docs / LISTINGS / f"{listing_name(target)}.rst"
        return Path(os.path.relpath(listed, page.parent)).as_posix()

    source[0] = UPWARD_LINK.sub(redirected, source[0])


def add_contents(app: Sphinx, name: str, source: list[str]) -> None:
    """Give the sidebar a group for each section of the front page that is a list of pages."""
    if name != app.config.root_doc:
        return
    for section in source[0].split("\n## ")[1:]:
        if pages := re.findall(r"^- \[[^]]*\]\(([^)#]*)\.md\)", section, re.M):
            options = [":hidden:", f":caption: {section.splitlines()[0]}"]
            source[0] += "\n".join(["\n```{toctree}", *options, "", *pages, "```\n"])


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", write_listings)
    app.connect("source-read", link_to_listings)
    app.connect("source-read", add_contents)
    return {"parallel_read_safe": True}
