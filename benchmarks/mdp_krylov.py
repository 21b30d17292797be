"""Whole solves with our BiCGSTAB, and with SciPy's solvers in its place."""

from harness import race, setting, table  # isort: skip

import math
import time
from functools import partial
from unittest import mock

import numpy as np
from mdp_models import grid, random_episodes, tandem
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, bicgstab, spilu, splu

import gradless as gl
from gradless.mdp.exact import krylov

MODELS = {
    "tandem queue, 0.999": (partial(tandem, 200, 0.9, speeds=(1.0,), admission=True), 0.999),
    "tandem queue, small, 0.999": (partial(tandem, 40, 1.0, speeds=(0.8, 1.6)), 0.999),
    "grid, open, 0.999": (partial(grid, 300), 0.999),
    "grid, with walls, 1": (partial(grid, 200, 0.1, (0.7, 0.2), walls=0.02, seed=1), 1),
    "random episodes, 1": (partial(random_episodes, 2000), 1),
}


def with_scipy(system, b, reduction, preconditioner=None):
    limit = 100 + 2 * math.isqrt(len(b))
    x, failed = bicgstab(system, b, rtol=reduction, maxiter=limit, M=preconditioner)
    return x, np.linalg.norm(b - system @ x) / np.linalg.norm(b) if failed else reduction


class OurSweeps(krylov.Krylov):
    """SciPy's loop around our compiled preconditioner, Eisenstat's trick included."""

    def solve(self, b, reduction):
        scales, excess = self._space[5:]
        work, b = np.zeros_like(b), b * scales

        def apply(x):
            out = np.zeros_like(x)
            krylov._apply(self._lower, self._upper, excess, x, out, work)
            return out

        krylov._substitute(self._lower, b, b, False)
        x, shrunk = with_scipy(LinearOperator((len(b),) * 2, apply, dtype=float), b, reduction)
        krylov._substitute(self._upper, x, x, True)
        return x, shrunk


class Plain:
    """SciPy's BiCGSTAB with no preconditioner."""

    def __init__(self, states):
        self.states = states

    def factor(self, chain, discount, relaxation):
        starts, columns, weights = chain
        entries = weights, columns.view(np.int32), starts.view(np.int32)
        moves = sparse.csr_array(entries, (self.states,) * 2)
        self.system = sparse.eye_array(self.states, format="csr") - discount * moves
        inverse = self.precondition(chain, discount, relaxation)
        self.inverse = inverse and LinearOperator(self.system.shape, inverse, dtype=float)

    def precondition(self, *_):
        return None

    def solve(self, b, reduction):
        return with_scipy(self.system, b, reduction, self.inverse)


class SamePreconditioner(Plain):
    """Our preconditioner, applied by SuperLU, which is quicker than spsolve_triangular."""

    def precondition(self, chain, discount, relaxation):
        scales, excess = np.empty((2, self.states))
        krylov._factor(chain, discount, relaxation, scales, excess)
        lower, upper = (
            splu((part + sparse.diags_array(1 / scales)).tocsc(), "NATURAL", 0, 1, 1)
            for part in (sparse.tril(self.system, -1), sparse.triu(self.system, 1))
        )
        return lambda x: upper.solve(lower.solve(x) / scales)


class Incomplete(Plain):
    def precondition(self, *_):
        return spilu(
            self.system.tocsc(), 1e-3, 10, diag_pivot_thresh=0, relax=1, panel_size=1
        ).solve


class Direct(Plain):
    def solve(self, b, _):
        return splu(self.system.tocsc(), None, 0, 1, 1).solve(b), 0.0


RIVALS = {
    "bicgstab, our sweeps": OurSweeps,
    "bicgstab, same preconditioner": SamePreconditioner,
    "bicgstab, spilu": Incomplete,
    "bicgstab, none": Plain,
    "splu": Direct,
}


def processor_seconds(solver, model, discount):
    with mock.patch("gradless.mdp.exact.linear.Krylov", solver):
        start = time.process_time()
        assert gl.mdp.solve(model, discount=discount).converged
        return time.process_time() - start


if __name__ == "__main__":
    setting("scipy")
    rows = []
    for name, (build, discount) in MODELS.items():
        model = gl.mdp.Model(*build())
        solvers = krylov.Krylov, *RIVALS.values()
        ours, *theirs = race(
            *(partial(processor_seconds, solver, model, discount) for solver in solvers), rounds=3
        )
        rows.append([name, len(model.states), 1000 * ours, *(taken / ours for taken in theirs)])
    table(
        "Our linear solver against SciPy's",
        "Processor time of whole solves to an error of 1e-6. Each column is the time with that "
        "solver of SciPy's in place of our BiCGSTAB, over the time with ours. The first keeps our "
        "compiled preconditioner and replaces only the loop; the second applies the same "
        "preconditioner with SciPy's triangular solves.",
        ["Model, discount", "States", "gradless, ms", *RIVALS],
        rows,
    )
