import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import gradless as gl
from gradless.selection.curves import CLASSES

ordinal = gl.ordinal


@pytest.mark.parametrize(("good", "size", "k"), [(3, 4, 1), (3, 4, 3), (5, 8, 4), (2, 1, 2)])
def test_blind_alignment_agrees_with_counting_subsets(good, size, k):
    hits = [sum(i < good for i in picked) >= k for picked in itertools.combinations(range(9), size)]
    assert ordinal.blind_alignment(9, good, size, k) == pytest.approx(np.mean(hits), abs=1e-14)


def test_blind_alignment_holds_for_large_numbers():
    exact = stats.hypergeom.sf(499, 10**5, 5000, 10**4)
    assert ordinal.blind_alignment(10**5, 5000, 10**4, 500) == pytest.approx(exact, rel=1e-8)
    assert ordinal.blind_alignment(10**15, 10**13, 300) == pytest.approx(1 - 0.99**300, rel=1e-8)


def test_blind_subset_sizes_have_their_known_values():
    assert [ordinal.blind_subset_size(1000, 50, k) for k in range(1, 6)] == [57, 90, 119, 146, 172]
    assert ordinal.blind_subset_size(100, 1) == 95
    assert ordinal.blind_subset_size(5, 2, k=2, confidence=0.99) == 5


def test_a_race_agrees_with_sorting_noisy_values(rng):
    costs, noise = rng.exponential(size=60), rng.uniform(0.2, 1, 60)
    picked = np.argsort(rng.normal(costs, noise, (20_000, 60)))[:, :12]
    expected = np.mean((costs[picked] <= np.sort(costs)[5]).sum(axis=1) >= 2)
    found = ordinal.race_alignment(60, 6, 12, 2, curve=costs, noise=noise, trials=20_000)
    assert found == pytest.approx(expected, abs=0.015)


def test_a_race_runs_from_perfect_order_to_blind_pick():
    assert ordinal.race_subset_size(1000, 50, k=3, noise=0) == 3
    assert ordinal.race_subset_size(1000, 50, noise=1e6) == pytest.approx(57, abs=4)


def test_the_race_subset_is_the_least_that_reaches_the_confidence():
    race = {"curve": "flat", "noise": 0.3}
    size = ordinal.race_subset_size(500, 20, 2, 0.9, **race)
    assert ordinal.race_alignment(500, 20, size, 2, **race) >= 0.9
    assert ordinal.race_alignment(500, 20, size - 1, 2, **race) < 0.9


def test_unequal_noise_can_make_a_race_worse_than_blind_pick():
    noise = np.where(np.arange(200) < 10, 0.01, 5)
    assert (
        ordinal.race_alignment(200, 10, 20, noise=noise) < ordinal.blind_alignment(200, 10, 20) / 2
    )


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_pilot_shows_the_class_and_the_noise(kind, sign, rng):
    truth = 7 + 20 * np.sort(rng.beta(*CLASSES[kind], 6000))
    pilot = rng.normal(truth[:, None], 4, (6000, 3)) + rng.normal(0, 0.1, 3)
    curve = ordinal.estimate_curve(sign * pilot, maximize=sign < 0)
    assert curve.kind == kind
    assert curve.noise == pytest.approx(4, rel=0.06)
    assert np.abs(sign * curve.values - truth).mean() < 0.7
    assert curve.values.std() == pytest.approx(truth.std(), rel=0.07)


def searched(search, function):
    """Return the values that `search` sees in three steps on five points."""
    trail = []
    for _ in range(3):
        point = search(trail, [x for x in range(5) if x not in dict(trail)])
        trail.append((point, function[point]))
    return tuple(value for _, value in trail)


def near_the_best(trail, left):
    best = min(trail, key=lambda step: step[1])[0] if trail else 2
    return min(left, key=lambda x: abs(x - best))


def from_the_right(_, left):
    return left[-1]


def blind_mean(function):
    return np.mean([min(picked) for picked in itertools.combinations(function, 3)])


FUNCTIONS = list(itertools.product(range(3), repeat=5))


@pytest.mark.parametrize("search", [near_the_best, from_the_right])
def test_no_search_beats_blind_pick_over_all_functions(search):
    seen = [searched(search, function) for function in FUNCTIONS]
    assert Counter(seen) == dict.fromkeys(itertools.product(range(3), repeat=3), 9)
    assert np.mean(np.min(seen, axis=1)) == pytest.approx(np.mean([*map(blind_mean, FUNCTIONS)]))


def test_a_wrong_prior_does_worse_than_blind_pick_and_a_right_one_better():
    rising = [function for function in FUNCTIONS if list(function) == sorted(function)]
    blind = np.mean([*map(blind_mean, rising)])
    wrong = np.mean([min(searched(from_the_right, function)) for function in rising])
    right = np.mean([min(searched(from_the_right, function[::-1])) for function in rising])
    assert right < blind < wrong


def test_order_converges_exponentially_and_value_as_the_square_root(rng):
    counts, truth = np.array([8, 16, 24, 32]), 0.5 * np.arange(3)
    sums = rng.standard_normal((32, 40_000, 3), np.float32).cumsum(axis=0)
    errors = sums[counts - 1] / counts[:, None, None]
    wrong = (np.diff(truth + errors) < 0).any(axis=2).mean(axis=1)
    fit = stats.linregress(counts, np.log(wrong))
    # The rate of large deviations is Δ²/(4σ²), and the bound's is half of that.
    assert fit.rvalue < -0.995
    assert fit.slope < -(0.5**2) / 4
    assert (wrong <= 2 * 3 * np.exp(-counts * 0.5**2 / 8)).all()
    value_fit = stats.linregress(np.log(counts), np.log(errors.std(axis=(1, 2))))
    assert value_fit.slope == pytest.approx(-0.5, abs=0.01)


def screened(truth, crude, seed, **options):
    noise = np.random.default_rng(seed)
    return ordinal.screen(
        range(len(truth)), crude.item, lambda i: noise.normal(truth[i], 0.2), seed=seed, **options
    )


@pytest.mark.parametrize("bias", [0.3, 1.5])
def test_screening_delivers_its_alignment_when_the_crude_model_is_biased(bias, rng):
    hits, sizes = [], []
    for seed in range(40):
        truth = rng.exponential(size=200)
        found = screened(truth, 50 * rng.normal(truth, bias), seed, confidence=0.9, budget=200)
        hits.append(truth[found.kept].min() <= np.sort(truth)[9])
        sizes.append(len(found.kept))
        assert found.alignment >= 0.9
        assert found.nfev <= 200
    assert sum(hits) >= stats.binom.ppf(0.005, 40, 0.9)
    assert max(sizes) <= ordinal.blind_subset_size(200, 10, confidence=0.9) + 3
    assert bias > 1 or np.mean(sizes) < 35


@pytest.mark.parametrize(
    "truth_of",
    [lambda x: np.abs(x - 0.15), lambda x: np.abs(x) + 0.5 * (np.abs(x) < 0.06)],
    ids=["shifted optimum", "cliff that the crude model misses"],
)
def test_screening_delivers_its_alignment_when_neighbours_err_alike(truth_of, rng):
    hits = []
    for seed in range(30):
        x = rng.uniform(-1, 1, 400)
        truth = 10 * truth_of(x)
        found = screened(truth, np.abs(x), seed, budget=200)
        hits.append(truth[found.kept].min() <= np.sort(truth)[19])
        assert len(set(found.kept)) == len(found.kept) <= ordinal.blind_subset_size(400, 20) + 3
    assert sum(hits) >= stats.binom.ppf(0.005, 30, 0.95)


@pytest.mark.parametrize("slope", [-1, 0, np.nan])
def test_a_useless_or_contrary_crude_model_falls_back_to_blind_pick(slope, rng):
    truth = rng.normal(size=1000)
    found = screened(truth, slope * truth, 0)
    assert 57 <= len(found.kept) <= 60
    assert found.curve is None
    assert truth[found.index] < np.quantile(truth, 0.1)


def test_screening_maximizes_and_ranks_crude_failures_last(rng):
    truth = rng.normal(size=1000)
    found = screened(truth, np.where(np.arange(1000) % 3, truth, np.nan), 0, maximize=True, k=3)
    assert (found.kept % 3).all()
    assert len(found.kept) < ordinal.blind_subset_size(1000, 50, k=3) / 2
    assert truth[found.best] > np.quantile(truth, 0.99)


def test_a_seed_repeats_a_screening():
    models = lambda rng: rng.random(), lambda x, rng: x + rng.normal(), lambda x, rng: rng.normal(x)
    first = ordinal.screen(*models, designs=100)
    assert ordinal.screen(*models, designs=100, seed=first.seed).best == first.best


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ordinal.blind_alignment(10, 11, 2), "good = 11"),
        (lambda: ordinal.blind_alignment(10, 2, 11), "size = 11"),
        (lambda: ordinal.blind_subset_size(10, 2, k=3), "k = 3"),
        (lambda: ordinal.blind_subset_size(10, 2, confidence=1), "confidence = 1"),
        (lambda: ordinal.race_subset_size(10, 2), "needs noise"),
        (lambda: ordinal.race_subset_size(10, 2, noise=-1), "noise = -1"),
        (lambda: ordinal.race_subset_size(10, 2, curve="bel", noise=1), "Did you mean 'bell'"),
        (lambda: ordinal.race_subset_size(10, 2, 1, 0.99999, noise=1), "too few"),
        (lambda: ordinal.race_subset_size(10**9, 2, noise=1), "over the limit"),
        (lambda: ordinal.estimate_curve([1, 2, 3]), "cannot show the noise"),
        (lambda: ordinal.screen(range(1000), abs, abs, budget=100), "least that works is 180"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
