"""gl.mdp.solve against QuantEcon and mdpsolver. Needs: pip install quantecon mdpsolver"""

from harness import race, seconds, setting, table  # isort: skip

import multiprocessing
import warnings
from functools import partial

import gymnasium
import mdpsolver
import numpy as np
from mdp_models import grid, lake, random_episodes, random_sparse, tandem
from quantecon.markov import DiscreteDP
from scipy import sparse
from scipy.optimize import linprog

import gradless as gl
from gradless.problems.car_rental import car_rental

TOL = 1e-6
MODELS = {
    "random, 10 actions × 10 outcomes": partial(random_sparse, 100_000, seed=1),
    "random, 4 actions × 3 outcomes": partial(random_sparse, 50_000, 4, 3, seed=1),
    "tandem queue, admission": partial(tandem, 200, 0.9, speeds=(1.0,), admission=True),
    "tandem queue, two speeds": partial(tandem, 220, 1.0, speeds=(0.8, 1.6)),
    "grid, open": partial(grid, 300),
    "grid, with walls": partial(grid, 250, slip=0.1, goal=(0.7, 0.2), walls=0.1, seed=1),
}
EPISODIC = {
    "grid, open": partial(grid, 300),
    "grid, with walls": partial(grid, 250, slip=0.1, goal=(0.7, 0.2), walls=0.02, seed=1),
    "shortest paths on rough ground": partial(grid, 400, slip=0.0, rough=5.0),
    "random, rewards of both signs": partial(random_episodes, 100_000),
    "lake, firm": partial(lake, 300, slip=0.0),
    "lake, slippery": partial(lake, 64, holes=0.2, slip=2 / 3),
}


def quantecon(transitions, rewards, discount, k=20):
    allowed = rewards > -np.inf
    transitions = transitions if allowed.all() else transitions[allowed.ravel()]
    process = DiscreteDP(rewards[allowed], transitions, discount, *np.nonzero(allowed))
    # Its values are within epsilon / 2.
    return process.solve("mpi", epsilon=2 * TOL, max_iter=10**6, k=k).v


def as_lists(transitions, rewards):
    starts, actions = transitions.indptr.tolist(), rewards.shape[1]

    def nested(entries):
        rows = [entries[starts[row] : starts[row + 1]] for row in range(rewards.size)]
        return [rows[row : row + actions] for row in range(0, len(rows), actions)]

    return {
        "rewards": rewards.tolist(),
        "tranMatProbs": nested(transitions.data.tolist()),
        "tranMatColumns": nested(transitions.indices.tolist()),
    }


def with_mdpsolver(lists, discount):
    model = mdpsolver.model()
    model.mdp(discount=discount, **lists)
    model.solve(tolerance=2 * TOL, parallel=False)


def within(limit, function):
    """Return the seconds that `function` takes in a process of its own, or None past `limit`."""
    context = multiprocessing.get_context("fork")
    taken = context.Value("d", 0.0)
    process = context.Process(target=lambda: setattr(taken, "value", seconds(function)))
    process.start()
    process.join(limit)
    if process.exitcode not in (None, 0):
        raise RuntimeError("The peer crashed.")
    process.kill()
    process.join()
    return taken.value or None


def timed(function, *arguments):
    return partial(seconds, partial(function, *arguments))


def against_peers():
    rows = []
    for name, build in MODELS.items():
        model = build()
        lists = as_lists(*model)
        for discount in (0.99, 0.999):
            answer = []
            theirs = seconds(lambda: answer.append(quantecon(*model, discount)))  # noqa: B023
            depth = 5 if name.startswith("random") else 60
            solve = timed(gl.mdp.solve, *model, discount)
            peers = [timed(quantecon, *model, discount, k) for k in (20, depth)]
            if theirs < 0.6:
                ours, theirs, tuned = race(solve, *peers, rounds=3)
            else:
                ours, tuned = race(solve, rounds=3)[0], peers[1]()
            third = within(0.5 + 10 * ours, partial(with_mdpsolver, lists, discount))
            gap = np.abs(gl.mdp.solve(*model, discount).values - answer[0]).max()
            ratios = theirs / ours, min(theirs, tuned) / ours, third / ours if third else "over 10"
            rows.append([name, len(answer[0]), str(discount), 1000 * ours, *ratios, gap])
    peers = ["QuantEcon", "QuantEcon, tuned", "mdpsolver"]
    table(
        "Discounted MDPs against peers",
        "One core, an error of 1e-6, validation included. A peer's column is its time over ours. "
        "Both run modified policy iteration. Tuned is the better of the default depth, 20, and 5 "
        "(random) or 60 (the others). Making mdpsolver's lists is not timed. The gap is the "
        "largest between our values and QuantEcon's.",
        ["Model", "States", "Discount", "gradless, ms", *peers, "Gap"],
        rows,
    )


def quantecon_total(transitions, rewards, depth, truth):
    """Its solvers refuse a discount of 1, so iterate its operators until they reach the truth."""
    with warnings.catch_warnings(action="ignore"):
        process = DiscreteDP(rewards.ravel(), transitions, 1, *np.nonzero(rewards > -np.inf))
    values, policy = np.zeros(len(rewards)), np.empty(len(rewards), int)
    while np.abs(values - truth).max() > TOL:
        values = process.bellman_operator(values, sigma=policy if depth else None)
        if depth:
            follow = process.T_sigma(policy)
            for _ in range(depth):
                values = follow(values)


def mdpsolver_total(lists):
    """With the end as the only closed class, relative values are the totals."""
    model = mdpsolver.model()
    model.mdp(**lists)
    model.solve(tolerance=TOL, parallel=False, criterion="average")


def highs(transitions, rewards):
    own = sparse.eye(len(rewards), format="csr")[np.arange(rewards.size) // rewards.shape[1]]
    system = transitions - own
    ends = abs(system).sum(axis=1).A.reshape(rewards.shape).sum(axis=1) == 0
    limits = np.where(ends[:, None], 0.0, [-np.inf, np.inf])
    assert linprog(np.ones(len(rewards)), system, -rewards.ravel(), bounds=limits).success


def undiscounted():
    rows = []
    for name, build in EPISODIC.items():
        model = build()
        ours = race(timed(gl.mdp.solve, *model, 1), rounds=3)[0]
        truth = gl.mdp.solve(*model, 1, tol=TOL / 10).values
        peers = [partial(quantecon_total, *model, depth, truth) for depth in (0, 20, 100)]
        peers.append(partial(highs, *model))
        if not name.startswith("lake"):
            peers.append(partial(mdpsolver_total, as_lists(*model)))
        taken = [within(0.5 + 20 * ours, peer) for peer in peers]
        ratios = [theirs / ours if theirs else "over 20" for theirs in taken]
        ratios += ["no"] * name.startswith("lake")
        rows.append([name, len(truth), 1000 * ours, *ratios])
    columns = ["QuantEcon, values", "Depth 20", "Depth 100", "HiGHS", "mdpsolver"]
    table(
        "Total reward against peers",
        "One core, no discount, an error of 1e-6, validation included. A peer's column is its time "
        "over ours. QuantEcon's solvers refuse a discount of 1, so its "
        "operators run as value iteration and as modified policy iteration of two depths. They are "
        "stopped as soon as they are within 1e-6 of the answer, so they pay for no proof. HiGHS "
        "solves the linear programme, through `scipy.optimize.linprog`. mdpsolver uses its "
        "average reward, which gives the totals only where there is one end, and so not on a lake.",
        ["Model", "States", "gradless, ms", *columns],
        rows,
    )


def scaling():
    families = {
        "random, 4 actions × 5 outcomes": lambda side: random_sparse(side**2, 4, 5),
        "tandem queue, admission": lambda side: tandem(side, 0.9, speeds=(1.0,), admission=True),
        "grid, open": grid,
    }
    rows = [[name, discount] for name in families for discount in ("0.99", "0.999")]
    rows.append(["grid, open", "1"])
    for side in (100, 316, 1000):
        for name, build in families.items():
            model = build(side)
            for row in (row for row in rows if row[0] == name):
                solve = timed(gl.mdp.solve, *model, float(row[1]))
                row.append(1e6 * race(solve, rounds=1 if side == 1000 else 3)[0] / side**2)
    table(
        "Growth with the number of states",
        "Microseconds a state.",
        ["Model", "Discount", "10,000 states", "100,000", "1,000,000"],
        rows,
    )


def slippery_lakes():
    rows = []
    for side in (100, 170, 300):
        maps = [lake(side, holes, slip) for holes in (0.05, 0.1, 0.2) for slip in (0.2, 2 / 3)]
        seconds = [timed(gl.mdp.solve, *model, 1)() for model in maps]
        rows.append([side**2, min(seconds), np.median(seconds), max(seconds)])
    table(
        "Slippery lakes",
        "Seconds for the total reward, on six maps of each size: 5%, 10% or 20% of the squares are "
        "holes, and a move slips one time in five or two in three. Moves are free.",
        ["States", "Least", "Median", "Most"],
        rows,
    )


def small_models():
    taxi = max(name for name in gymnasium.registry if name.startswith("Taxi"))
    models = {
        name: gl.mdp.from_gymnasium(gymnasium.make(name)) for name in ("FrozenLake8x8-v1", taxi)
    }
    rows = []
    for name, model in (models | {"Jack's car rental": car_rental()}).items():
        arguments = model.transitions, model.rewards, 0.99 if name in models else 0.9
        ours, theirs = race(timed(gl.mdp.solve, *arguments), timed(quantecon, *arguments))
        gap = np.abs(gl.mdp.solve(*arguments).values - quantecon(*arguments)).max()
        rows.append([name, 1000 * ours, 1000 * theirs, gap])
    table(
        "Textbook models",
        "Discount 0.99, and 0.9 for the car rental.",
        ["Model", "gradless, ms", "QuantEcon, ms", "Gap"],
        rows,
    )


if __name__ == "__main__":
    setting("scipy", "quantecon", "mdpsolver", "gymnasium")
    gl.mdp.solve(*grid(30))
    quantecon(*grid(30), 0.9)
    gl.mdp.solve(*lake(30), 1)
    quantecon_total(*grid(30), 1, gl.mdp.solve(*grid(30), 1, tol=TOL / 10).values)
    against_peers()
    undiscounted()
    scaling()
    slippery_lakes()
    small_models()
