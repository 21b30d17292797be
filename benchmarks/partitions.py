"""Nested partitions under noise: buffer allocation, and rugged integer grids."""

import harness  # isort: skip

import functools

import numpy as np

import gradless as gl
from gradless.problems import buffer_allocation as line

RUNS = 40
exact = functools.cache(line.exact_throughput)


def is_good(design):
    return exact(tuple(int(number) for number in design)) >= 0.99 * exact((6, 7, 7, 12, 8))


def partitions(budget, seed):
    sums = gl.FixedSums((3, line.TOTAL_RATE), (2, line.TOTAL_BUFFER), least=1)
    method = functools.partial(gl.NestedPartitions, partition=sums)
    return gl.maximize(
        line.simulate, bounds=[(1, 19)] * 5, method=method, budget=budget, seed=seed
    ).x


def buffers():
    rows = [
        [budget, np.mean([is_good(partitions(budget, seed)) for seed in range(RUNS)])]
        for budget in (500, 1000)
    ]
    designs = line.designs()
    good = sum(map(is_good, designs))
    # Blind search must at least draw one good design, and OCBA then needs 10 replications of each.
    drawn = gl.ordinal.blind_subset_size(len(designs), good, confidence=0.95)
    method = (
        f"The share of {RUNS} runs that end within 1% of the best throughput. Of {len(designs):,} "
        f"designs, {good} are that good. Blind search must draw {drawn} to hold one 95% of the "
        f"time, so with OCBA's first stage alone it needs at least {10 * drawn:,} replications."
    )
    harness.table("Nested partitions, buffer allocation", method, ["replications", "share"], rows)


def rugged_grid(sides, seed):
    """Return the mean at each point: a bowl with ripples and point-to-point roughness."""
    rng = np.random.default_rng(seed)
    axes = np.meshgrid(
        *(np.linspace(0, 1, side) - rng.uniform(0.1, 0.9) for side in sides),
        indexing="ij",
        sparse=True,
    )
    means = sum(
        6 * axis**2 + np.sin(rng.uniform(8, 25) * axis + rng.uniform(0, 3)) ** 2 for axis in axes
    )
    means = means + 0.5 * np.sin(9 * axes[0] + 7 * axes[-1])
    return means + 0.1 * rng.standard_normal(sides)


def grids():
    rows = []
    for sides in ((1000,) * 2, (100,) * 3, (32,) * 4, (10,) * 6):
        hits = {"nested_partitions": 0, "auto": 0}
        for seed in range(RUNS // 2):
            means, noise = rugged_grid(sides, seed), np.random.default_rng(seed)
            space = {f"n{i}": gl.Integer(0, side - 1) for i, side in enumerate(sides)}

            def f(columns, means=means, noise=noise):
                values = means[tuple(columns.values())]
                return values + 0.5 * noise.standard_normal(len(values))

            for name in hits:
                x = gl.minimize(f, space=space, method=name, budget=4000, batch=True, seed=seed).x
                hits[name] += np.mean(means < means[tuple(x.values())]) < 0.001
        rows.append(
            [" × ".join(map(str, sides)), *(count / (RUNS // 2) for count in hits.values())]
        )
    method = (
        f"The share of {RUNS // 2} random grids on which 4,000 evaluations end in the best 0.1% "
        "of the points. Ripples are 1 high, and the noise has deviation 0.5."
    )
    harness.table(
        "Nested partitions, rugged grids", method, ["grid", "`nested_partitions`", "`auto`"], rows
    )


if __name__ == "__main__":
    harness.setting()
    grids()
    buffers()
