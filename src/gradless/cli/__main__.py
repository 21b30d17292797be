"""`python -m gradless.cli` is the `gradless` command."""

from gradless.cli.main import app

if __name__ == "__main__":
    app(prog_name="gradless")
