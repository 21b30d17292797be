import gc
import os
import subprocess
import sys

import pytest

from gradless.jit import in_place


def test_a_second_process_loads_its_code_quickly_and_can_still_compile_more(tmp_path):
    def run(code):
        return subprocess.run(
            [sys.executable, "-c", "import sys, gradless as gl\n" + code],
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
            check=True,
            capture_output=True,
            text=True,
        )

    build = "search = gl.CMAES([1.0, 2.0], seed=0)\n"
    assert "compiling" in run(build).stderr
    unloaded = "assert 'numba.np.linalg' not in sys.modules\n"
    assert "compiling" not in run(build + unloaded).stderr
    # `judge` is compiled now, and calls `confine`, which came from the cache.
    run(build + "search.tell(search.ask()[:, 0])")


@pytest.mark.parametrize("enabled", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(enabled):
    # With no file behind it, the function is never found in a cache.
    function = eval("lambda x: x + 1", {"__name__": "gradless.jit"})
    (gc.enable if enabled else gc.disable)()
    try:
        assert in_place(function)(1) == 2
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
