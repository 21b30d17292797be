import gc
import platform
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from gradless.kernels.codegen import coefficients
from gradless.kernels.codegen.graph import as_node, call, to_real
from gradless.kernels.codegen.native import Kernel, cache_folder
from gradless.kernels.codegen.random import threefry
from gradless.kernels.codegen.scan import FIRST, LANE, Buffer, Scan, words
from gradless.kernels.runtime.cpu import Cpu

ONCE = as_node(1, "word")


def scan_of(value):
    return Scan(ONCE, at_end=[Buffer("out").write_lanes(FIRST, value)])


def run(value, **arrays):
    out = np.zeros(64)
    job = Cpu(1).job([(scan_of(value), 64)], 64, {"out": out, **arrays})
    job.run()
    return out


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_threefry_gives_the_known_answers_of_random123(key, counter, expected):
    given = words("given")
    pair = threefry((given[0], given[1]), (LANE + given[2], given[3]))
    arrays = {given.name: np.array([*key, *counter], np.uint32)}
    got = [run(to_real(w >> 16) * 65536 + to_real(w & 65535), **arrays)[0] for w in pair]
    assert tuple(got) == expected


def test_a_kernel_uses_vector_instructions():
    assembly = Kernel(scan_of(call("sin", to_real(LANE))), 32).assembly()
    packed = r"mulps|fn?madd\d+ps" if platform.machine() in ("x86_64", "AMD64") else r"\.4s"
    assert re.search(packed, assembly)


def test_the_cache_is_reused_never_stale_and_survives_damage():
    def scaled(factor):
        gc.collect()
        return run(to_real(LANE) * factor)[2]

    assert scaled(1.25) == 2.5
    (file,) = cache_folder().iterdir()
    first = file.stat().st_ino, file.read_bytes()
    assert scaled(1.25) == 2.5
    assert file.stat().st_ino == first[0]
    assert scaled(1.75) == 3.5
    file.write_bytes(first[1][:100])
    assert scaled(1.25) == 2.5
    assert file.read_bytes() == first[1]


def test_a_cache_that_cannot_be_written_does_no_harm(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GRADLESS_CACHE_DIR", str(tmp_path / "file"))
    assert run(to_real(LANE) * 2.25)[2] == 4.5


def test_the_coefficients_are_what_their_script_fits():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "fit_polynomials.py"))
    assert script["source"]() == Path(coefficients.__file__).read_text("utf-8")
