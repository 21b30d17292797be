"""The pages that a build writes for itself, in docs/generated/."""

from pathlib import Path


def heading(title: str, underline: str = "=") -> str:
    return f"{title}\n{underline * len(title)}\n\n"


def write_pages(folder: Path, pages: dict[str, str]) -> None:
    """Make `folder` hold just these pages. One that is unchanged is not built again."""
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("*.rst"):
        if old.stem not in pages:
            old.unlink()
    for name, text in pages.items():
        path = folder / f"{name}.rst"
        if not path.exists() or path.read_text("utf-8") != text:
            path.write_text(text, "utf-8")
