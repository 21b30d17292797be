import json
import textwrap

import pytest
from typer.testing import CliRunner

from gradless.cli.main import app


@pytest.fixture
def gradless():
    """Run the command in this process."""

    def invoke(*arguments):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        done.json = json.loads(done.stdout) if "--json" in arguments and done.stdout else None
        return done

    return invoke


@pytest.fixture
def write(tmp_path):
    """Write a file beside the study. Scripts become executable."""

    def write_file(name, text, **how):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), **{"encoding": "utf-8"} | how)
        path.chmod(0o755 if name.endswith(".sh") else 0o644)
        return path

    return write_file
