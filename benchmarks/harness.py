"""What the benchmarks share. Import it first: it limits numerical libraries to one thread."""

import os
import platform
import time
from importlib.metadata import version
from pathlib import Path

for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[_name] = "1"


def seconds(function):
    """Return how long one call of `function` takes."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def race(*contestants, rounds=5):
    """Return each contestant's least figure. They take turns, so that drift hits all alike."""
    figures = [[contestant() for contestant in contestants] for _ in range(rounds)]
    return [min(column) for column in zip(*figures, strict=True)]


def table(title, method, header, rows):
    """Print a Markdown section: the title, how it was measured, and the figures."""
    print(f"### {title}\n\n{method}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(_cell(value) for value in row) + " |")
    print(flush=True)


def setting(*packages):
    """Print the hardware, and the versions of these packages."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", *packages))
    processor = models[0] if models else platform.processor()
    print(f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}, {versions}.\n")


def _cell(value):
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 100 or isinstance(value, int) else f"{value:.3g}"
