"""Which of a program's folders are kept: that of the best evaluation, and of the first failures."""

import contextlib
import io
import math
import shutil
import zipfile
from pathlib import Path

KEPT_FAILURES = 5
MOST_SENT_BYTES = 2**26


def pack(folder: Path) -> bytes:
    """Return a folder for the trip from another machine. Past a limit, its largest files stay."""
    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    packed, total = io.BytesIO(), 0
    with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
        for size, path in sorted((path.stat().st_size, path) for path in files):
            if (total := total + size) <= MOST_SENT_BYTES:
                archive.write(path, path.relative_to(folder))
    return packed.getvalue()


class Folders:
    """Keeps `best` and `failed-1`, `failed-2` and so on in `home`, and deletes the others.

    Attributes
    ----------
    scratch : Path
        Where evaluations on this machine make their folders.
    """

    def __init__(self, home: Path, maximize: bool) -> None:
        self.home, self.scratch = home, home / "scratch"
        self._sign = -1 if maximize else 1
        self._best_cost, self._failures = math.inf, 0

    def open(self, values: list[float]) -> None:
        """Clear what a broken run left, given the values that its log holds."""
        costs = [self._sign * value for value in values if not math.isnan(value)]
        self._best_cost, self._failures = min(costs, default=math.inf), len(values) - len(costs)
        if not values:
            for stale in (self.home / "best", *self.home.glob("failed-[0-9]")):
                _delete(stale)
        _delete(self.scratch)

    def offer(self, value: float, folder: str | bytes | None, noisy: bool) -> None:
        """Keep or delete the folder of one evaluation."""
        cost = self._sign * value
        if math.isnan(cost):
            self._failures += 1
            name = f"failed-{self._failures}" if self._failures <= KEPT_FAILURES else None
        else:
            # Under noise the best value is only the luckiest, and a run ends on its answer.
            name = "best" if noisy or cost < self._best_cost else None
            self._best_cost = min(self._best_cost, cost)
        if name and folder:
            _delete(self.home / name)
        if isinstance(folder, bytes):
            if name:
                zipfile.ZipFile(io.BytesIO(folder)).extractall(self.home / name)
        elif folder and name:
            Path(folder).rename(self.home / name)
        elif folder:
            _delete(Path(folder))

    def close(self) -> None:
        _delete(self.scratch)
        with contextlib.suppress(OSError):
            self.home.rmdir()


def _delete(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
