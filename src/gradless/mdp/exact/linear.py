"""Ways to solve (I - γP)x = b for one policy's chain P, from the cheapest to the surest."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from gradless.arrays import FloatArray
from gradless.mdp.exact.krylov import Krylov
from gradless.mdp.rows import EPSILON, Sparse, rows_of

DENSE_STATES = 300
HUBS = 30
LIGHT_FILL = 40
# Moving only part of the way is Schweitzer's transformation, under which periodic chains converge.
APERIODIC_PACE = 0.7


def sweeps(
    chain: Sparse, discount: float, b: FloatArray, reduction: float, limit: int
) -> FloatArray:
    """Sum b + γPb + (γP)²b + ..., up to a constant, until the terms shrink by `reduction`."""
    pace = APERIODIC_PACE if discount == 1 else 1.0
    term, enough = b - b[0], reduction * np.ptp(b)
    total = term.copy()
    for _ in range(limit):
        term = (1 - pace) * term + pace * discount * (chain @ term)
        term -= term[0]
        total += term
        if np.ptp(term) <= enough:
            break
    return pace * total


class LinearSolver:
    """Uses BiCGSTAB until that fails, and then an LU factorization if its fill is affordable."""

    def __init__(self, states: int, relaxation: float = 0.8) -> None:
        self._krylov = Krylov(states)
        self._relaxations = [relaxation, 0.0] if relaxation else [0.0]

    def solve(
        self, chain: Sparse, discount: float, b: FloatArray, reduction: float
    ) -> FloatArray | None:
        """Return x with a residual of about `reduction` times b, or None if there is no way."""
        states, scale = len(b), float(np.abs(b).max())
        if scale == 0:
            return b
        if states <= DENSE_STATES:
            return np.linalg.solve(np.eye(states) - discount * chain.toarray(), b)
        for relaxation in self._relaxations:
            x = self._refine(chain, discount, b / scale, reduction, relaxation)
            if x is not None:
                return x * scale
        system = (sparse.eye_array(states) - discount * chain).tocsc()
        if not _factorizes_cheaply(system):
            return None
        factors = splu(system, diag_pivot_thresh=0.0)
        # Above these, another failure costs less than a factorization.
        if states < 50_000 or factors.nnz < LIGHT_FILL * states:
            self._relaxations = []
        return factors.solve(b)

    def _refine(
        self, chain: Sparse, discount: float, b: FloatArray, reduction: float, relaxation: float
    ) -> FloatArray | None:
        """Restart BiCGSTAB until the true residual is small. Its own can be far from that."""
        self._krylov.factor(rows_of(chain), discount, relaxation)
        x, residual, size = np.zeros_like(b), b, 1.0
        for _ in range(6):
            step, shrunk = self._krylov.solve(residual, min(reduction / size, 0.1))
            if not shrunk < 0.5:
                return None
            x += step
            residual = b - x + discount * (chain @ x)
            size = float(np.ptp(residual))
            if size <= 10 * reduction + 100 * EPSILON * np.abs(x).max():
                return x
        return None


def _factorizes_cheaply(system: Sparse) -> bool:
    """Whether the chain is nearly deterministic, or no more entangled than a plane grid."""
    states = system.shape[0]
    if system.nnz <= 2.01 * states:
        return True
    pattern = (abs(system) + abs(system.T)).tocsr()
    # A few hubs, such as the end of all episodes, can be eliminated last at little cost.
    others = np.sort(np.argsort(np.diff(pattern.indptr))[:-HUBS])
    pattern = pattern[others][:, others]
    places = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
    widths = places - np.minimum.reduceat(places[pattern.indices], pattern.indptr[:-1])
    return bool(np.sum(widths.astype(float) ** 2) <= max(1e10, 4.0 * states**2))
