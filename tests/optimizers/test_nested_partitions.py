import functools
import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest

import gradless as gl
from gradless.optimizers.partitions.regions import Boxes
from gradless.problems import buffer_allocation


def using(partition):
    return functools.partial(gl.NestedPartitions, partition=partition)


@pytest.mark.parametrize(
    ("partition", "size"),
    [
        (gl.Permutations(4), 24),
        (gl.FixedSums((3, 6), (2, 4), least=1), 10 * 3),
        (Boxes(np.zeros(2), np.array([4.0, 2]), np.ones(2, bool), np.zeros(2, bool)), 15),
    ],
)
def test_the_parts_of_a_region_hold_each_of_its_designs_once(partition, size, rng):
    def leaves(region):
        parts = partition.split(region)
        near = np.array(partition.sample(partition.root, rng, None), float)
        for hint in (None, near):
            point = np.array(partition.sample(region, rng, hint), float)
            assert partition.contains(region, point)
            assert sum(partition.contains(part, point) for part in parts) == bool(parts)
        return [leaf for part in parts for leaf in leaves(part)] or [tuple(point)]

    designs = leaves(partition.root)
    assert len(designs) == len(set(designs)) == size


def test_solves_a_mixed_space():
    space = {"r": gl.Real(-3, 3), "n": gl.Integer(0, 500), "c": gl.Choice(["a", "b", "c"])}
    result = gl.minimize(
        lambda p: (p["r"] - 1) ** 2 + abs(p["n"] - 77) + (p["c"] != "b"),
        space=space,
        method="nested_partitions",
        seed=0,
    )
    assert result.x == pytest.approx({"r": 1, "n": 77, "c": "b"}, abs=1e-5)


def test_sequences_jobs_as_well_as_brute_force(rng):
    lengths, due = rng.uniform(1, 9, 8), rng.uniform(5, 30, 8)

    def tardiness(orders):
        jobs = orders.astype(int)
        assert (np.sort(jobs) == np.arange(8)).all()
        return np.maximum(lengths[jobs].cumsum(axis=1) - due[jobs], 0).sum(axis=1)

    options = {"bounds": [(0, 7)] * 8, "method": using(gl.Permutations(8)), "batch": True}
    found = min(gl.minimize(tardiness, budget=1500, seed=seed, **options).fun for seed in range(4))
    assert found == tardiness(np.array(list(itertools.permutations(range(8))))).min()


def test_backtracks_out_of_a_misleading_region():
    class Halves:
        """The first samples make the left half look better."""

        root, draws = (0, 64), 0

        def split(self, region):
            middle = sum(region) // 2
            return [(region[0], middle), (middle, region[1])] * (middle > region[0])

        def contains(self, region, point):
            return region[0] <= point[0] < region[1]

        def sample(self, region, rng, near):
            self.draws += 1
            return [region[0] if self.draws < 120 else rng.integers(*region)]

    search = gl.NestedPartitions([0], partition=Halves(), seed=0)
    while search.stop_reason is None:
        search.tell([x if x < 40 else abs(x - 52) - 20 for x in search.ask()[:, 0]])
    assert search.recommendation == [52]


def test_the_example_finds_a_good_buffer_allocation_from_simulation_alone():
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "buffer_allocation.py")
    assert buffer_allocation.exact_throughput(example["result"].x) > 0.99 * 5.7761


def test_needs_bounds():
    with pytest.raises(ValueError, match="finite bounds"):
        gl.minimize(np.sum, [0, 0], method="nested_partitions")
