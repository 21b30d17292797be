"""Keeping linear algebra on one thread while a model is worked on.

At these sizes more threads are slower, and their number would change the last digits, so that
neither a seed nor a log would repeat a run.
"""

import contextlib
import threading
from collections.abc import Iterator

import scipy.linalg  # noqa: F401 (The controller sees only the libraries that are loaded.)
from threadpoolctl import ThreadpoolController

_CONTROLLER = ThreadpoolController().select(user_api="blas")
# The limit is the whole process's, so two threads must not restore each other's.
_LOCK = threading.RLock()


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    with _LOCK, _CONTROLLER.limit(limits=1):
        yield
