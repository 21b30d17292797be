import itertools

import numpy as np
import pytest
from scipy import sparse

import gradless as gl


def random_arrays(rng, states=5, kinds=3, actions=2):
    events = rng.dirichlet(np.full(kinds, 0.5), size=states)
    transitions = rng.dirichlet(np.full(states, 0.3), size=(states, kinds, actions))
    return events, transitions, rng.normal(size=(states, kinds, actions))


def gain_of(policy, events, transitions, rewards):
    kinds = np.arange(len(policy))
    chain = np.einsum("se,sej->sj", events, transitions[:, kinds, policy])
    balance = np.vstack([(chain.T - np.eye(len(chain)))[1:], np.ones(len(chain))])
    shares = np.linalg.solve(balance, np.eye(len(chain))[-1])
    return shares @ (events * rewards[:, kinds, policy]).sum(axis=1)


def best_gain(*arrays):
    _, kinds, actions = arrays[2].shape
    return max(gain_of(p, *arrays) for p in itertools.product(range(actions), repeat=kinds))


@pytest.mark.parametrize("states", [5, 320])
def test_the_performance_difference_formula_holds(states, rng):
    events, transitions, rewards = random_arrays(rng, states)
    model = gl.mdp.EventModel(events, sparse.csr_array(transitions.reshape(-1, states)), rewards)
    old, new, kinds = model.evaluate([0, 1, 0]), model.evaluate([1, 0, 0]), np.arange(3)
    change = old.q_values[:, kinds, new.policy] - old.q_values[:, kinds, old.policy]
    assert new.gain - old.gain == pytest.approx(new.stationary @ (events * change).sum(axis=1))
    assert old.gain == pytest.approx(gain_of(old.policy, events, transitions, rewards))
    assert old.stationary @ old.potentials == pytest.approx(old.gain)


def test_the_search_only_climbs_and_nearly_always_finds_the_optimum(rng):
    found = 0
    for _ in range(100):
        arrays = random_arrays(rng, *rng.integers([3, 2, 2], [8, 5, 4]))
        solution, best = (
            gl.mdp.solve_events(gl.mdp.EventModel(*arrays), enumerate_up_to=0),
            best_gain(*arrays),
        )
        assert (np.diff(solution.history) > 0).all()
        assert best <= solution.gain + solution.error_bound
        found += solution.gain == pytest.approx(best)
    assert found >= 95


def test_enumeration_proves_the_optimum(rng):
    arrays = random_arrays(rng)
    solution = gl.mdp.solve_events(gl.mdp.EventModel(*arrays))
    assert solution.optimal
    assert solution.gain == pytest.approx(best_gain(*arrays))


def test_events_that_reveal_the_state_give_the_decision_process_back(rng):
    transitions, rewards = rng.dirichlet(np.ones(12), size=(12, 3)), rng.random((12, 3))
    model = gl.mdp.EventModel(
        np.eye(12), transitions[:, None].repeat(12, axis=1), rewards[:, None].repeat(12, axis=1)
    )
    solution = gl.mdp.solve_events(model)
    assert solution.optimal
    assert solution.evaluations < 10
    assert (
        solution.policy.tolist() == gl.mdp.solve(transitions, rewards, average=True).policy.tolist()
    )


def test_an_action_forbidden_in_one_state_is_never_chosen_for_the_event(rng):
    events, transitions, rewards = random_arrays(rng)
    rewards[:, 1, 0] = 50
    rewards[2, 1, 0] = -np.inf
    model = gl.mdp.EventModel(events, transitions, rewards)
    assert gl.mdp.solve_events(model).policy[1] == 1
    with pytest.raises(ValueError, match="forbidden for event 1"):
        model.evaluate([0, 0, 0])


def test_multichain_policies_are_left_out_and_mentioned():
    stay_or_swap = np.array([np.eye(2), np.eye(2)[::-1]]).swapaxes(0, 1)[:, None]
    model = gl.mdp.EventModel(np.ones((2, 1)), stay_or_swap, [[[5, 1]], [[0, 2]]])
    solution = gl.mdp.solve_events(model)
    assert (solution.gain, solution.optimal) == (pytest.approx(1.5), False)
    assert "Multichain" in solution.message


def test_bad_probabilities_are_named(rng):
    events, transitions, rewards = random_arrays(rng)
    with pytest.raises(ValueError, match=r"events\[0\] sums to 2"):
        gl.mdp.EventModel(2 * events, transitions, rewards)
    transitions[3, 2, 1] /= 2
    with pytest.raises(ValueError, match=r"state 3, event 2, action 1 sum to 0\.5"):
        gl.mdp.EventModel(events, transitions, rewards)


@pytest.mark.parametrize("seed", range(3))
def test_one_sample_path_gives_the_optimum_and_its_potentials(seed):
    arrays = random_arrays(np.random.default_rng(seed))
    model = gl.mdp.EventModel(*arrays)
    learned = gl.mdp.learn_events(model.observe, model.advance, 0, [0, 1], steps=80_000, seed=seed)
    truth = model.evaluate([learned.policy[event] for event in range(3)])
    assert truth.gain == pytest.approx(best_gain(*arrays), abs=0.005)
    assert learned.gain == pytest.approx(truth.gain, abs=4 * learned.stderr)
    assert [learned.potentials[s] for s in range(5)] == pytest.approx(truth.potentials, abs=0.1)


def test_continuous_states_need_a_summary():
    def advance(heat, event, action, rng):
        heat = 0.5 * heat + action + rng.normal(0, 0.5)
        return heat, -(heat**2)

    arguments = lambda heat, rng: heat > 0, advance, 0.0, [-2, -0.2, 0.2, 2]
    with pytest.raises(ValueError, match="summary="):
        gl.mdp.learn_events(*arguments, seed=0)
    learned = gl.mdp.learn_events(*arguments, summary=lambda h: round(4 * h), steps=40_000, seed=0)
    assert learned.policy == {True: -0.2, False: 0.2}


def test_a_simulator_that_returns_no_reward_is_explained():
    with pytest.raises(ValueError, match="next state and a finite reward"):
        gl.mdp.learn_events(lambda s, rng: 0, lambda s, e, a, rng: s, 0, [0])
