import numpy as np
import pytest
from scipy import sparse

import gradless as gl


def birth_death(count, up):
    stay = np.zeros(count)
    stay[[0, -1]] = 1 - up, up
    bands = [np.full(count - 1, 1 - up), stay, np.full(count - 1, up)]
    return sparse.diags_array(bands, offsets=[-1, 0, 1]).tocsr()


def test_a_random_policy_is_evaluated_exactly(rng):
    transitions, rewards = rng.dirichlet(np.ones(6), size=(6, 3)), rng.normal(size=(6, 3))
    policy = rng.dirichlet(np.ones(3), size=6)
    chain, earned = np.einsum("sa,saj->sj", policy, transitions), (policy * rewards).sum(axis=1)
    found = gl.mdp.evaluate(transitions, rewards, policy, 0.95)
    exact = np.linalg.solve(np.eye(6) - 0.95 * chain, earned)
    assert found.values == pytest.approx(exact, abs=found.error_bound, rel=0)

    shares = gl.mdp.stationary_distribution(transitions, policy)
    assert shares == pytest.approx(np.linalg.matrix_power(chain, 200)[0])
    potentials = gl.mdp.potentials(transitions, rewards, policy)
    assert (np.eye(6) - chain + shares) @ potentials == pytest.approx(earned, abs=1e-9)
    average = gl.mdp.evaluate(chain, earned, average=True)
    assert average.gain == pytest.approx(shares @ earned, abs=1e-6)


@pytest.mark.parametrize("up", [0.1, 0.9])
def test_the_rarest_states_of_a_queue_keep_their_relative_accuracy(up):
    shares = gl.mdp.stationary_distribution(birth_death(1000, up))[:: 1 if up < 0.5 else -1]
    assert shares[:250] == pytest.approx(8 / 9 * 9.0 ** -np.arange(250), rel=1e-10, abs=0)


@pytest.mark.parametrize("up", [0.3, 0.499])
def test_two_independent_queues_have_a_product_form(up):
    one = birth_death(60, up)
    shares = (up / (1 - up)) ** np.arange(60)
    found = gl.mdp.stationary_distribution(sparse.kronsum(one, one) / 2)
    assert found == pytest.approx(np.kron(shares, shares) / shares.sum() ** 2, abs=1e-11)


def test_transient_states_get_no_share_and_a_period_does_no_harm():
    chain = [[0, 1, 0], [0, 0, 1], [0, 1, 0]]
    assert gl.mdp.stationary_distribution(chain).tolist() == [0, 0.5, 0.5]


def test_two_closed_classes_are_refused():
    with pytest.raises(ValueError, match="neither of state 0 and state 2"):
        gl.mdp.stationary_distribution([[1, 0, 0], [0.5, 0, 0.5], [0, 0, 1]])


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 2, 0], r"policy\[1\] = 2"),
        ([0, 0], r"shape \(2,\)"),
        ([1, 0, 0], "state 0, action 1, which is forbidden"),
        ([[1, 0], [0.5, 0.4], [1, 0]], r"policy\[1\] sums to 0.9"),
        (lambda state: "run", "gave 'run' in state 0"),
    ],
)
def test_a_bad_policy_is_named(policy, message):
    with pytest.raises(ValueError, match=message):
        gl.mdp.evaluate(np.full((3, 2, 3), 1 / 3), [[0, -np.inf], [0, 0], [0, 0]], policy)
