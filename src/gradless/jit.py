"""The one way in which hot loops are compiled."""

import contextlib
import gc
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from gradless import clock

Function = TypeVar("Function", bound=Callable[..., Any])

# Reassociation lets sums vectorize. The flags that assume finite values stay off, so that NaN
# and infinity can still be detected.
FAST_MATH = {"contract", "arcp", "nsz", "reassoc"}


def compiled(function: Function) -> Function:
    """Compile `function` on first use, with IEEE arithmetic, and keep the code on disk."""
    return _compile(function)


def vectorized(function: Function) -> Function:
    """Like `compiled`, but let the compiler reorder arithmetic."""
    return _compile(function, fastmath=FAST_MATH)


def in_place(function: Function) -> Function:
    """Like `compiled`, for a function that neither allocates nor returns an array.

    Without reference counting, it is quicker both to compile and to call.
    """
    return _compile(function, _nrt=False, fastmath=False)


def vectorized_in_place(function: Function) -> Function:
    """Like `in_place`, but let the compiler reorder arithmetic."""
    return _compile(function, _nrt=False, fastmath=FAST_MATH)


def inlined(function: Function) -> Function:
    """Make `function` part of its compiled callers. It may not allocate.

    Without reference counting, passing it any number of arrays costs nothing.
    """
    inline = register_jitable(_nrt=False, forceinline=True, error_model="numpy")
    return cast(Function, inline(function))


@inlined
def square(value: float) -> float:
    """Return `value ** 2`, for which Numba would compile a whole routine for integer powers."""
    return value * value


def _compile(function: Function, **options: object) -> Function:
    # Nothing calls these through a C pointer, so the wrapper for that is not worth compiling.
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    # With nowhere to write, each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
        if options.get("_nrt") is False:
            dispatcher._cache = _QuickCache(function)
    return cast(Function, dispatcher)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Loads code without importing all that Numba can compile, which takes a quarter of a second.

    Code that uses Numba's dictionaries or threads needs those imports. `in_place` code does not.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        return super().load_overload(signature, _LoadingContext(context))


class _LoadingContext:
    """Numba's target context, but `refresh` only starts the runtime."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def refresh(self) -> None:
        rtsys.initialize(self._context)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the pause when our code is not in the cache, and keeps it out of time limits."""

    def __init__(self) -> None:
        self._said = False
        self._starts: list[float] = []

    def on_start(self, started: Any) -> None:
        if _is_ours(started):
            self._starts.append(clock.now())
            if not self._said:
                self._said = True
                print("gradless: compiling, which takes a few seconds once.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        if _is_ours(ended):
            clock.set_back(self._starts.pop())


class _CollectorPause(event.Listener):  # type: ignore[misc]
    """Stops garbage collection while our code compiles, which makes objects by the million."""

    def __init__(self) -> None:
        self._was_enabled: list[bool] = []

    def on_start(self, started: Any) -> None:
        if _is_ours(started):
            self._was_enabled.append(gc.isenabled())
            gc.disable()

    def on_end(self, ended: Any) -> None:
        if _is_ours(ended) and self._was_enabled.pop():
            gc.enable()


def _is_ours(compilation: Any) -> bool:
    return str(compilation.data["dispatcher"].py_func.__module__).startswith("gradless")


event.register("numba:compile", _Notice())
event.register("numba:compile", _CollectorPause())
