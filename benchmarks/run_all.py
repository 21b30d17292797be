"""Run the benchmarks and write their tables into docs/performance.md.

Name some scripts to rewrite only their sections: `python benchmarks/run_all.py noise control`.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs" / "performance.md"
SECTION = r"(<!-- {0} -->\n).*?(<!-- end -->)"


def rewrite(name):
    # Some peers write files where they run.
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, HERE / f"{name}.py"]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, encoding="utf-8")
    if done.returncode == 0:
        page = PAGE.read_text("utf-8")
        filled = re.sub(
            SECTION.format(name), lambda found: found[1] + done.stdout + found[2], page, flags=re.S
        )
        PAGE.write_text(filled, "utf-8")
    return done.returncode == 0


if __name__ == "__main__":
    known = [
        name for name in re.findall(r"<!-- (\w+) -->", PAGE.read_text("utf-8")) if name != "end"
    ]
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"No section is called {', '.join(unknown)}. Choose from {', '.join(known)}.")
    failed = [name for name in sys.argv[1:] or known if not rewrite(name)]
    sys.exit(f"These failed, and keep their old tables: {', '.join(failed)}." if failed else 0)
