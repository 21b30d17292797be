"""Selection problems drawn at random, on which `.pcs` is checked."""

import numpy as np

from gradless.selection.selector import Selector

STREAMS = 50_000


class Case:
    """True means, and `draw(designs, streams)` for values. Streams matter only if `paired`."""

    def __init__(self, means, draw, paired=False):
        self.means, self.draw, self.paired = np.asarray(means, float), draw, paired

    def run(self, rng, **options):
        """Return a finished search over the designs in a random order, and whether it is right."""
        names = rng.permutation(len(self.means))
        search = Selector(
            len(names),
            common_random_numbers=self.paired,
            first_stream=int(rng.integers(10**6)),
            **options,
        )
        while search.stop_reason is None:
            search.tell(self.draw(names[search.ask()], search.streams))
        worst = np.partition(self.means, search.top - 1)[search.top - 1]
        return search, self.means[names[search.chosen]].max() <= worst


def random_case(rng):
    """Return a case and the options to run it with. It may be anything from hopeless to easy."""
    size = round(_between(rng, 1.8, 2000 if rng.random() < 0.15 else 60))
    method = rng.choice(["auto", "equal", "ocba"], p=[0.8, 0.1, 0.1])
    each = _between(rng, 12 if method == "ocba" else 2.5, max(min(200, 10_000 / size), 15))
    top = int(rng.integers(2, min(size // 2, 6) + 1)) if size > 5 and rng.random() < 0.1 else 1
    shape = _shape(rng, size)
    # The gap that matters, in standard errors of an equal allocation.
    gap = _between(rng, 0.02, 0.3) if rng.random() < 0.25 else _between(rng, 0.3, 4)
    gaps = shape * gap / (shape[min(top + 1, size - 1)] + shape[top]) * 2 / np.sqrt(each)
    build = _events if rng.random() < 0.2 else _measurements
    options = {"budget": round(each * size), "method": str(method), "top": top}
    return build(rng, gaps, paired=rng.random() < 0.4), options


def _between(rng, low, high):
    return low * (high / low) ** rng.random()


def _shape(rng, size):
    ranks = np.arange(size, dtype=float)
    shapes = [
        ranks,
        ranks ** rng.uniform(0.4, 2),
        rng.normal(size=size),
        rng.normal(size=size),
        rng.exponential(size=size),
        -rng.exponential(size=size),
        (ranks > 0) + 1e-3 * ranks / size,
    ]
    shape = np.sort(shapes[rng.integers(len(shapes))])
    return shape - shape[0]


def _measurements(rng, gaps, paired):
    size = len(gaps)
    deviations = np.exp(rng.choice([0, 0, 0.3, 0.8]) * rng.normal(size=size))
    if rng.random() < 0.25:
        deviations[rng.choice([0, 0, 1])] *= _between(rng, 0.1, 15)
    skew = rng.choice([0, 0, 0, 0, -1, 1]) * rng.uniform(0.3, 1)
    common = rng.normal(size=STREAMS)
    loads = paired * _between(rng, 0.3, 8) * (1 + rng.uniform(0, 0.2) * rng.normal(size=size))

    def draw(designs, streams):
        noise = rng.standard_normal(len(designs))
        if skew:
            noise = (np.exp(skew * noise - skew**2 / 2) - 1) / skew
        luck = loads[designs] * common[np.remainder(streams, STREAMS)] if paired else 0
        return gaps[designs] + deviations[designs] * noise + luck

    return Case(gaps, draw, paired)


def _events(rng, gaps, paired):
    """Outcomes of 0 or 1, where the event is wanted or feared."""
    rate, sign = _between(rng, 0.03, 0.5), rng.choice([-1, 1])
    rates = 1 / (1 + (1 / rate - 1) * np.exp(-sign * np.minimum(gaps / np.sqrt(rate), 30)))
    common, sharing = rng.random(STREAMS), paired * rng.uniform(0.3, 1)

    def draw(designs, streams):
        uniforms = rng.random(len(designs))
        if paired:
            shared = rng.random(len(designs)) < sharing
            uniforms[shared] = common[np.remainder(streams, STREAMS)][shared]
        return sign * (uniforms < rates[designs]).astype(float)

    return Case(sign * rates, draw, paired)
