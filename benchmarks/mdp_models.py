"""The models that mdp_speed.py times. Each function returns sparse transitions and rewards."""

import numpy as np
from scipy import sparse


def assemble(targets, chances, rewards):
    """Build the model from (S, A, K) targets, and chances that broadcast to them."""
    states, actions, branches = targets.shape
    starts = np.arange(0, targets.size + 1, branches, dtype=np.int32)
    chances = np.broadcast_to(chances, targets.shape).flatten()
    matrix = sparse.csr_matrix(
        (chances, targets.ravel().astype(np.int32), starts), shape=(states * actions, states)
    )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix, np.ascontiguousarray(rewards, dtype=float)


def random_sparse(states, actions=10, branches=10, seed=0):
    rng = np.random.default_rng(seed)
    targets = rng.integers(states, size=(states, actions, branches), dtype=np.int32)
    chances = rng.dirichlet(np.ones(branches), size=(states, actions))
    return assemble(targets, chances, rng.random((states, actions)))


def tandem(side, arrival=1.0, speeds=(0.7, 1.4), effort=8.0, admission=False):
    """Two queues in line. Choose each server's speed, and perhaps whether to admit."""
    first, second = np.divmod(np.arange(side * side), side)
    here = first * side + second
    joined = np.where(first < side - 1, here + side, here)
    passed = np.where((first > 0) & (second < side - 1), here - side + 1, here)
    left = np.where(second > 0, here - 1, here)
    doors = (arrival, 0.0) if admission else (arrival,)
    rates = np.array([(door, one, two) for door in doors for one in speeds for two in speeds])
    total = arrival + 2 * max(speeds)
    chances = np.column_stack([rates, (total - rates.sum(axis=1)).clip(0)]) / total
    targets = np.stack([joined, passed, left, here], axis=1)[:, None].repeat(len(rates), axis=1)
    costs = effort * (rates[:, 1:] ** 2).sum(axis=1) + 100 * (arrival - rates[:, 0])
    return assemble(targets, chances, -(first + 1.5 * second)[:, None] - costs)


def grid(side, slip=0.2, goal=(1.0, 1.0), walls=0.0, rough=0.0, seed=0):
    """Walk to a goal at a cost for each step, slipping sideways now and then."""
    rng = np.random.default_rng(seed)
    here = np.arange(side * side)
    row, column = np.divmod(here, side)
    end = round(goal[0] * (side - 1)) * side + round(goal[1] * (side - 1))
    blocked = (rng.random(side * side) < walls) & (here != end)
    moves = np.stack(
        [
            (row + down).clip(0, side - 1) * side + (column + right).clip(0, side - 1)
            for down, right in ((-1, 0), (0, 1), (1, 0), (0, -1))
        ],
        axis=1,
    )
    moves = np.where(blocked[moves], here[:, None], moves)
    moves[end] = end
    targets = np.stack([moves, np.roll(moves, 1, axis=1), np.roll(moves, -1, axis=1)], axis=2)
    rewards = -1 - rough * rng.random((side * side, 1)).repeat(4, axis=1)
    rewards[end] = 0
    return assemble(targets, [1 - slip, slip / 2, slip / 2], rewards)


def lake(side, holes=0.1, slip=0.2, seed=0):
    """Reach the far corner past holes. Moves are free, so a value is the chance of arriving."""
    moves = grid(side, slip)[0]
    last = side * side - 1
    ended = np.random.default_rng(seed).random(side * side) < holes
    ended[last] = True
    stay = sparse.eye(side * side, format="csr")[np.arange(side * side).repeat(4)]
    going = ~ended.repeat(4)
    moves = sparse.diags(1.0 * going) @ moves + sparse.diags(1.0 * ~going) @ stay
    return moves.tocsr(), (going * moves[:, last].toarray().ravel()).reshape(-1, 4)


def random_episodes(states, actions=4, branches=3, ending=0.02, seed=0):
    """Random moves with rewards of both signs. Half the actions may end the episode."""
    rng = np.random.default_rng(seed)
    targets = rng.integers(states, size=(states, actions, branches + 1), dtype=np.int32)
    targets[..., 0] = targets[0] = 0
    ends = 2 * ending * rng.random((states, actions, 1)) * (np.arange(actions) % 2)[:, None]
    onward = (1 - ends) * rng.dirichlet(np.ones(branches), size=(states, actions))
    rewards = rng.random((states, actions)) - 0.95
    rewards[0] = 0
    return assemble(targets, np.concatenate([ends, onward], axis=2), rewards)
