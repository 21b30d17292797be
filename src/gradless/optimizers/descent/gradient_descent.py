"""Gradient descent with a line search."""

import numpy as np

from gradless.arrays import FloatArray
from gradless.optimizers.descent.base import Descent


class GradientDescent(Descent):
    """Steps against the gradient, with each variable in units of its sigma.

    It is a baseline: on a narrow valley `BFGS` is far quicker. The parameters are the same.

    Examples
    --------
    >>> search = GradientDescent([0.0, 0.0], gradient=lambda x: 2 * (x - [1, 2]))
    >>> while search.stop_reason is None:
    ...     search.tell(((search.ask() - [1, 2]) ** 2).sum(axis=1))
    >>> search.recommendation.round(6)
    array([1., 2.])
    """

    def _learn(self, step: FloatArray, change: FloatArray, length: float) -> None:
        # The next line search starts from the length that worked.
        self.root *= np.sqrt(length)
