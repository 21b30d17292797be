"""The methods that have a name."""

from gradless.core.errors import one_of
from gradless.optimizers.cmaes import CMAES
from gradless.optimizers.restarts import Method

METHODS: dict[str, Method] = {"auto": CMAES, "cmaes": CMAES}


def find_method(method: str | Method) -> Method:
    """Return the class with this name. A class, with or without bound options, is itself."""
    if callable(method):
        return method
    if hasattr(method, "ask"):
        raise TypeError(
            "method needs a name or a class, not a search that has been built. To set options, "
            f"pass functools.partial({type(method).__name__}, population=...)."
        )
    return METHODS[one_of("method", method, METHODS)]
