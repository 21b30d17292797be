import itertools
from fractions import Fraction

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.linalg import spsolve

import gradless as gl

METHODS = ["auto", "value_iteration", "policy_iteration", "modified_policy_iteration"]


def solve_exactly(matrix, right):
    system = np.column_stack([matrix, right])
    for pivot in range(len(system)):
        row = system[pivot] / system[pivot, pivot]
        system = system - system[:, [pivot]] * row
        system[pivot] = row
    return system[:, -1]


def exact_totals(chain, earned):
    """Return a chain's totals as fractions, None if it has none, or "gain" if one is infinite."""
    count = len(chain)
    reaches = np.linalg.matrix_power(np.eye(count) + (chain > 0), count) > 0
    recurrent = (reaches <= reaches.T).all(axis=1)
    chain, earned = (np.vectorize(Fraction, [object])(x) for x in (chain, earned))
    system = np.eye(count, dtype=int) - chain / chain.sum(axis=1)[:, None]

    def until(stops):
        stopped = np.where(stops[:, None], np.eye(count, dtype=int) * Fraction(1), system)
        return solve_exactly(stopped, np.where(stops, 0, earned))

    for state in np.flatnonzero(recurrent & (earned > 0)):
        # What is earned between two visits has the sign of the average reward.
        if earned[state] + chain[state] @ until(~reaches[state] | (np.arange(count) == state)) > 0:
            return "gain"
    return None if earned[recurrent].any() else until(recurrent)


def tiny_model(rng):
    """Small whole rewards and chances in quarters, so that many cycles are free or cancel."""
    states = rng.integers(2, 5)
    moves = np.eye(states)[rng.integers(states, size=(states, 2, rng.choice([1, 2, 4])))].mean(2)
    rewards = rng.choice([-2.0, -1, -1, 0, 0, 0, 1], size=(states, 2))
    if rng.random() < 0.4:
        height = rng.integers(-3, 4, states)
        rewards = rewards.clip(max=0) + moves @ height - height[:, None]
    if rng.random() < 0.8:
        moves[-1], rewards[-1] = np.eye(states)[-1], 0
    rewards[rng.random(states) < 0.1, 1] = -np.inf
    return moves, rewards * 2.0 ** rng.choice([-30, 0, 0, 20])


def check_against_brute_force(moves, rewards, **options):
    """Return the solution, or None if the model was rightly refused."""
    here = np.arange(len(rewards))
    policies = itertools.product(*(np.flatnonzero(row > -np.inf) for row in rewards))
    totals = {p: exact_totals(moves[here, p], rewards[here, p]) for p in policies}
    finite = [total for total in totals.values() if isinstance(total, np.ndarray)]
    endless = not finite or any(isinstance(total, str) for total in totals.values())
    try:
        found = gl.mdp.solve(moves, rewards, 1, layout="state_first", **options)
    except gl.mdp.EndlessError:
        assert endless
        return None
    if endless:
        assert found.error_bound == np.inf
        assert "max_iterations" in found.message
        return None
    best = np.max(finite, axis=0)
    assert max(abs(best - [Fraction(value) for value in found.values])) <= found.error_bound
    assert max(best - totals[tuple(found.policy)]) <= 2 * found.error_bound
    return found


@pytest.mark.parametrize("method", METHODS)
def test_tiny_models_are_solved_or_refused_as_brute_force_says(method, rng):
    found = [check_against_brute_force(*tiny_model(rng), method=method) for _ in range(60)]
    assert 0 < found.count(None) < 45
    assert all(solution.converged for solution in found if solution)


@pytest.mark.filterwarnings("ignore::gradless.mdp.ConvergenceWarning")
@pytest.mark.parametrize("method", METHODS)
def test_the_bound_is_true_and_the_policy_ends_however_the_solver_stops(method, rng):
    bounded = 0
    for cap, tol in itertools.product([1, 2, 5, 40], [1e-30, 1e-6, 100.0] * 3):
        moves, rewards = tiny_model(rng)
        if rng.random() < 0.5:
            moves = 0.3 * moves + 0.7 * rng.dirichlet(np.ones(len(moves)), size=rewards.shape)
            moves[-1], rewards[-1] = np.eye(len(moves))[-1], 0
        guess = rng.normal(size=len(moves)) if rng.random() < 0.3 else None
        options = {"method": method, "max_iterations": cap, "tol": tol, "initial_values": guess}
        found = check_against_brute_force(moves, rewards, **options)
        bounded += found is not None and found.error_bound < np.inf
    assert bounded > 12


def episodic_model(rng, kind, states=60, actions=3):
    """The last state is the end. Action 0 can always move towards it."""
    here, branches = np.arange(states), 1 if kind == "paths" else rng.integers(1, 4)
    jumps = rng.integers(-4, 5 if rng.random() < 0.5 else states, (states, actions, branches))
    jumps[:, 0, 0] = rng.integers(1, 4, states)
    jumps[:, 0, 1:] = jumps[:, 0, 1:].clip(-1)
    targets = (here[:, None, None] + jumps).clip(0, states - 1)
    chances = rng.dirichlet(np.full(branches, 5), size=(states, actions))
    moves = (np.eye(states)[targets] * chances[..., None]).sum(axis=2)
    rewards = -rng.random((states, actions))
    if kind in ("free", "reach", "cancelling"):
        rewards *= rng.random((states, actions)) < (kind != "reach") * 0.4
    if kind == "reach":
        holes = rng.random(states) < 0.1
        moves[holes] = np.eye(states)[holes, None]
    if kind in ("free", "reach"):
        rewards += moves[..., -1] * (5 if kind == "free" else 1)
    if kind in ("mixed", "cancelling"):
        height = rng.normal(size=states)
        rewards += (moves * (height - height[:, None, None])).sum(axis=2)
    moves[-1], rewards[-1] = np.eye(states)[-1], 0
    return moves, rewards


def linear_programme(moves, rewards):
    """Return the least values that no action improves, and that are not below waiting for ever."""
    states, actions = rewards.shape
    may_wait = np.ones(states, bool)
    for _ in range(states):
        may_wait = ((rewards == 0) & (moves @ ~may_wait == 0)).any(axis=1)
    system = moves.reshape(-1, states) - np.eye(states).repeat(actions, axis=0)
    limits = [(0 if waits else None, None) for waits in may_wait]
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    return linprog(np.ones(states), system, -rewards.ravel(), bounds=limits, options=tight).x


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["costs", "paths", "mixed", "free", "reach", "cancelling"])
def test_random_models_agree_with_a_linear_programme(kind, method, rng):
    for _ in range(2):
        moves, rewards = episodic_model(rng, kind)
        found = gl.mdp.solve(moves, rewards, 1, method)
        assert found.converged
        assert found.values == pytest.approx(linear_programme(moves, rewards), abs=2e-6, rel=0)
        earned = gl.mdp.evaluate(moves, rewards, found.policy, 1)
        assert earned.values == pytest.approx(found.values, abs=3e-6, rel=0)


def grid(side):
    row, column = np.divmod(np.arange(side**2), side)
    matrices = []
    for down, right in ((-1, 0), (1, 0), (0, -1), (0, 1)):
        to = (row + down).clip(0, side - 1) * side + (column + right).clip(0, side - 1)
        to[[0, -1]] = 0, side**2 - 1
        matrices.append(sparse.eye_array(side**2, format="csr")[to])
    rewards = np.full((side**2, 4), -1.0)
    rewards[[0, -1]] = 0
    return matrices, rewards, np.minimum(row + column, 2 * side - 2 - row - column)


@pytest.mark.parametrize("method", METHODS)
def test_sutton_and_bartos_grid_gives_its_published_values(method):
    matrices, rewards, distances = grid(4)
    assert gl.mdp.solve(matrices, rewards, 1, method).values == pytest.approx(-distances, abs=1e-6)
    wandering = gl.mdp.evaluate(matrices, rewards, np.full((16, 4), 0.25), 1, method=method)
    assert wandering.values[:8] == pytest.approx([0, -14, -20, -22, -14, -18, -20, -20], abs=1e-6)
    with pytest.raises(gl.mdp.EndlessError, match="from state 1: no episode ever ends"):
        gl.mdp.evaluate(matrices, rewards, np.zeros(16), 1, method=method)


def test_a_large_grid_takes_few_iterations():
    matrices, rewards, distances = grid(200)
    found = gl.mdp.solve(matrices, rewards, 1, max_iterations=20)
    assert np.abs(found.values + distances).max() <= found.error_bound <= 1e-6


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("name", "options", "state", "value"),
    [
        ("FrozenLake-v1", {}, 0, 14 / 17),
        ("FrozenLake-v1", {"is_slippery": False}, 0, 1),
        ("FrozenLake8x8", {}, 0, 1),
        ("FrozenLake8x8", {"is_slippery": False}, 0, 1),
        ("CliffWalking-", {}, 36, -13),
        ("Taxi", {}, 0, 19),
    ],
)
def test_gymnasium_policies_end_and_earn_their_values(name, options, state, value, method):
    env = gymnasium.make(max(key for key in gymnasium.registry if key.startswith(name)), **options)
    found = gl.mdp.solve(env, discount=1, method=method)
    assert found.converged
    assert abs(found.value(state) - value) <= found.error_bound
    count = len(found.values)
    onward = found.model.chain(np.r_[found.policy, 0]).toarray()[:count, :count]
    earned = found.model.rewards[np.arange(count), found.policy]
    assert np.linalg.solve(np.eye(count) - onward, earned) == pytest.approx(found.values, abs=2e-6)


@pytest.mark.parametrize(
    ("win", "value"), [(0.4, 0.4), (0.5, 0.5), (0.55, 1 / (1 + (9 / 11) ** 50))]
)
def test_a_gambler_who_may_stake_nothing_still_plays(win, value):
    def outcomes(purse, stake):
        for chance, left in ((win, purse + stake), (1 - win, purse - stake)):
            yield chance, left, left == 100, left in (0, 100)

    model = gl.mdp.explore(outcomes, 50, lambda purse: range(min(purse, 100 - purse) + 1))
    best = gl.mdp.solve(model, discount=1)
    assert abs(best.value(50) - value) <= best.error_bound <= 1e-6
    assert best.policy.min() > 0


@pytest.mark.parametrize(("fee", "action"), [(3, "wait"), (0, "leave"), (-3, "leave")])
def test_waiting_for_ever_is_chosen_only_if_it_is_better_and_is_then_said(fee, action):
    def outcomes(state, action):
        return [(1, state, 0, False) if action == "wait" else (1, None, fee, True)]

    best = gl.mdp.solve(gl.mdp.explore(outcomes, "hall", ["wait", "leave"], minimize=True), None, 1)
    assert best.action("hall") == action
    assert best.value("hall") == pytest.approx(min(fee, 0), abs=1e-6)
    assert ("From state 'hall' it is best to wait" in best.message) == (action == "wait")


def ring(tolls, fee, **options):
    """Go round, or leave at the first place."""

    def outcomes(place, action):
        if action == "on":
            return [(1, "abc"[("abc".index(place) + 1) % 3], tolls["abc".index(place)])]
        return [(1, None, fee, True)] * (place == "a")

    return gl.mdp.explore(outcomes, "a", ["on", "off"], **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("tolls", [(0.1, 0.2, -0.3), (1, -1, -1e-9), (-1e-9,) * 3, (-1e-17,) * 3])
def test_a_cycle_that_cancels_or_barely_loses_is_left(tolls, method):
    best = gl.mdp.solve(ring(tolls, -7), discount=1, method=method)
    assert best.converged
    assert best.action("a") == "off"
    assert best.values == pytest.approx([-7, tolls[1] + tolls[2] - 7, tolls[2] - 7], abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("tolls", [(0, 1e-30, 0), (5, -2, -2), (1, -1, 1e-9)])
def test_a_cycle_that_gains_is_named_in_the_users_own_sign(tolls, method):
    with pytest.raises(gl.mdp.EndlessError, match=r"state '[abc]' is inf.*positive reward"):
        gl.mdp.solve(ring(tolls, 100), discount=1, method=method)
    with pytest.raises(gl.mdp.EndlessError, match=r"state '[abc]' is -inf.*negative cost"):
        gl.mdp.solve(ring(np.negative(tolls), -100, minimize=True), discount=1, method=method)


def test_a_trap_that_loses_is_named_even_if_a_stored_zero_leads_out():
    moves = sparse.csr_array(([0.5, 0.5, 1, 0, 1], [1, 2, 1, 2, 2], [0, 2, 4, 5]))
    model = gl.mdp.Model(moves, [[-1], [-1], [0]], states=["road", "ditch", "home"])
    with pytest.raises(gl.mdp.EndlessError, match=r"state 'ditch'.*average=True"):
        gl.mdp.solve(model, discount=1)


@pytest.mark.parametrize("method", METHODS)
def test_episodes_of_a_million_steps_meet_the_tolerance(method):
    def outcomes(state, chance):
        return [(1 - chance, 1 - state, 1), (chance, None, 1, True)]

    best = gl.mdp.solve(gl.mdp.explore(outcomes, 0, [2.0**-10, 2.0**-20]), None, 1, method)
    assert np.abs(best.values - 2**20).max() <= best.error_bound <= 1e-6


def test_a_fair_walk_lasts_as_long_as_its_closed_form_says():
    here = np.arange(2001)
    inside = (here > 0) & (here < 2000)
    stay = sparse.eye_array(2001, format="csr")
    found = gl.mdp.evaluate(
        (stay[here + inside] + stay[here - inside]) / 2, inside, discount=1, tol=1e-5
    )
    assert np.abs(found.values - here * (2000 - here)).max() <= found.error_bound <= 1e-5


@pytest.mark.parametrize(("side", "ice", "grip"), [(28, 0.92, 1 / 3), (80, 0.85, 0.9)])
def test_a_lake_on_which_a_walker_can_dawdle_for_ages_is_still_proven(side, ice, grip):
    lake = generate_random_map(side, p=ice, seed=2)
    model = gl.mdp.from_gymnasium(gymnasium.make("FrozenLake-v1", desc=lake, success_rate=grip))
    found = gl.mdp.solve(model, discount=1)
    assert found.converged
    onward = model.chain(np.r_[found.policy, 0])[:-1, :-1]
    earned = model.rewards[np.arange(side**2), found.policy]
    totals = spsolve((sparse.eye_array(side**2) - onward).tocsc(), earned)
    assert totals == pytest.approx(found.values, abs=2 * found.error_bound + 1e-9)
    rising = np.r_[totals, 0]
    for _ in range(2000):
        rising = (model.rewards + (model.transitions @ rising).reshape(-1, 4)).max(axis=1)
    assert (rising[:-1] - found.values).max() <= found.error_bound


def test_a_ladder_of_free_cycles_is_not_taken_apart_one_rung_a_round(monkeypatch):
    def outcomes(state, action):
        rung, side = state
        if action == "turn":
            return [(1, (rung, (side + 1) % 3), 0)]
        return [(0.5, (to, side), to == 500, to in (0, 500)) for to in (rung - 1, rung + 1)]

    graphs, rounds = gl.mdp.exact.total.graphs, []
    find = graphs.connected_components
    monkeypatch.setattr(
        graphs, "connected_components", lambda *a, **k: rounds.append(1) or find(*a, **k)
    )
    best = gl.mdp.solve(gl.mdp.explore(outcomes, (100, 0), ["turn", "bet"]), discount=1)
    assert abs(best.value((100, 0)) - 0.2) <= best.error_bound <= 1e-6
    assert len(rounds) < 12


def test_the_default_discount_is_named_and_own_states_can_key_a_policy_or_final_values():
    def outcomes(state, action):
        return [(1, "mended", 150, True)] if action == "mend" else [(1, state, 1)]

    model = gl.mdp.explore(outcomes, "broken", ["mend", "wait"], minimize=True)
    assert "discounted by 0.99" in gl.mdp.solve(model).message
    assert "discounted" not in gl.mdp.solve(model, discount=0.99).message
    waiting = gl.mdp.evaluate(model, policy={"broken": "wait"}, discount=0.9)
    assert waiting.value("broken") == pytest.approx(10)
    for final in ({"broken": 20}, lambda state: 20):
        assert gl.mdp.solve(model, horizon=3, terminal_values=final).value("broken") == 23
    with pytest.raises(ValueError, match="no entry for the state 'broken'"):
        gl.mdp.solve(model, horizon=3, terminal_values={"mended": 0})


@pytest.mark.parametrize(("shape", "words"), [((2, 3), "Transpose"), ((4, 3, 2), "of the time")])
def test_misshapen_rewards_are_blamed_and_not_the_transitions(shape, words):
    with pytest.raises(ValueError, match=f"^rewards has shape .*{words}"):
        gl.mdp.solve(np.full((3, 2, 3), 1 / 3), np.ones(shape), horizon=4)
