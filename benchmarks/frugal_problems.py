"""Bounded problems of 2 to 12 variables, each in the unit cube, with its optimum off the centre.

Formulas are the usual ones of the literature. A seed moves or mirrors a problem.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.optimize import differential_evolution
from scipy.stats import special_ortho_group

PI = np.pi


class Instance(NamedTuple):
    f: object
    size: int
    least: float
    typical: float

    def regret(self, value):
        return max((value - self.least) / (self.typical - self.least), 1e-3)


def moved(f, size, width, turned=False):
    """Return a family whose least value, f(0), lies somewhere in a box of this width."""

    def build(rng):
        centre = 0.5 + rng.choice([-1, 1], size) * rng.uniform(0.08, 0.38, size)
        turn = special_ortho_group.rvs(size, random_state=rng) if turned else np.eye(size)
        return lambda u: f(turn @ (width * (u - centre))), size, f(np.zeros(size))

    return build


def boxed(f, low, high, least=None):
    """Return a family on a box of its own, with its axes shuffled, mirrored and bent."""
    low, high = np.array(low, float), np.array(high, float)

    @functools.cache
    def searched():
        bounds = np.column_stack([low, high])
        return min(differential_evolution(f, bounds, seed=s, tol=1e-6).fun for s in range(2))

    def build(rng):
        flips, order = rng.random(len(low)) < 0.5, rng.permutation(len(low))
        # Otherwise a solver's first steps could land on a round optimum every time.
        bends = rng.uniform(-0.4, 0.4, len(low))

        def posed(u):
            u = np.where(flips, 1 - u[order], u[order])
            return f(low + (high - low) * (u + bends * u * (1 - u)))

        return posed, len(low), searched() if least is None else least

    return build


def ramp(x):
    return np.linspace(0, 1, len(x))


def ackley(x):
    return 20 + np.e - 20 * np.exp(-0.2 * np.mean(x**2) ** 0.5) - np.exp(np.cos(2 * PI * x).mean())


def rosenbrock(x):
    x = x + 1
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def rastrigin(x):
    return np.sum(x**2 + 10 - 10 * np.cos(2 * PI * x))


def levy(x):
    w = 1 + x / 4
    inner = np.sum((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(PI * w[:-1] + 1) ** 2))
    return np.sin(PI * w[0]) ** 2 + inner + (w[-1] - 1) ** 2 * (1 + np.sin(2 * PI * w[-1]) ** 2)


def griewank(x):
    return 1 + x @ x / 4000 - np.prod(np.cos(x / np.sqrt(1 + np.arange(len(x)))))


def zakharov(x):
    lean = x @ (1 + np.arange(len(x))) / 2
    return x @ x + lean**2 + lean**4


def powell(x):
    a, b, c, d = x.reshape(-1, 4).T
    return np.sum((a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4)


def styblinski_tang(x):
    return np.sum(x**4 - 16 * x**2 + 5 * x) / 2


def michalewicz(x):
    return -np.sum(np.sin(x) * np.sin((1 + np.arange(len(x))) * x**2 / PI) ** 20)


def branin(x):
    bend = x[1] - 5.1 * x[0] ** 2 / (4 * PI**2) + 5 * x[0] / PI - 6
    return bend**2 + 10 * (1 - 1 / (8 * PI)) * np.cos(x[0]) + 10


def goldstein_price(x):
    a, b = x
    one = 1 + (a + b + 1) ** 2 * (19 - 14 * a + 3 * a * a - 14 * b + 6 * a * b + 3 * b * b)
    other = 18 - 32 * a + 12 * a * a + 48 * b - 36 * a * b + 27 * b * b
    return one * (30 + (2 * a - 3 * b) ** 2 * other)


def camel(x):
    a, b = x
    return (4 - 2.1 * a * a + a**4 / 3) * a * a + a * b + (4 * b * b - 4) * b * b


def hartmann(widths, centres):
    widths, centres = np.array(widths), 1e-4 * np.array(centres)
    return lambda x: (
        -np.array([1, 1.2, 3, 3.2]) @ np.exp(-(widths * (x - centres) ** 2).sum(axis=1))
    )


hartmann3 = hartmann(
    [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
    [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
)
hartmann6 = hartmann(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ],
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ],
)


def shekel(x):
    wells = np.array([[4] * 4, [1] * 4, [8] * 4, [6] * 4, [3, 7, 3, 7]])
    return -np.sum(1 / (((x - wells) ** 2).sum(axis=1) + np.array([0.1, 0.2, 0.2, 0.4, 0.4])))


TIMES = np.linspace(0, 4, 40)


def ringing(x):
    def curve(size, decay, frequency, phase):
        return size * np.exp(-decay * TIMES) * np.cos(frequency * TIMES + phase)

    return np.mean((curve(*x) - curve(2.2, 0.4, 3.1, 0.7)) ** 2)


def two_peaks(x):
    def curve(p):
        return sum(a * np.exp(-(((TIMES - m) / s) ** 2)) for a, m, s in np.reshape(p, (2, 3)))

    return np.mean((curve(x) - curve([2.3, 0.8, 0.35, 0.9, 2.7, 0.8])) ** 2) ** 0.5


def pid(x):
    """The time-weighted error of a step response, for three lags in series."""
    (p, i, d), a, b, c, total, cost = 10.0 ** np.array(x), 0, 0, 0, 0, 0
    for step in range(150):
        total += 0.1 * (1 - c)
        push = min(max(p * (1 - c) + i * total - d * (b - c), -5), 5)
        a, b, c = a + 0.1 * (push - a), b + 0.1 * (a - b), c + 0.1 * (b - c)
        cost += 0.01 * step * abs(1 - c) + 0.002 * push**2
    return cost


def fastest_slide(heights):
    heights = np.concatenate([[0], heights, [1]])
    speeds = np.sqrt(2 * heights)
    return np.sum(
        2 * np.hypot(2 / (len(heights) - 1), np.diff(heights)) / (speeds[1:] + speeds[:-1])
    )


def side_lobes(weights):
    angles = np.linspace(0.6, PI, 60)[:, None]
    return np.abs(np.cos(angles * (np.arange(len(weights)) + 0.5)) @ weights).max() / weights.sum()


def line_of_queues(rates):
    loads = np.linspace(0.5, 2, len(rates))
    return np.sum(loads / (rates - loads)) + rates @ np.linspace(3, 0.5, len(rates))


TUNED = {
    "Branin": boxed(branin, [-5, 0], [10, 15], 0.397887),
    "Goldstein-Price": boxed(goldstein_price, [-2, -2], [1.6, 2.3], 3),
    "six-hump camel": boxed(camel, [-2, -1.1], [3, 2], -1.031628),
    "Hartmann 3": boxed(hartmann3, [0] * 3, [1] * 3, -3.86278),
    "Hartmann 6": boxed(hartmann6, [0] * 6, [1] * 6, -3.32237),
    "Shekel": boxed(shekel, [0] * 4, [10] * 4, -10.1532),
    "Michalewicz": boxed(michalewicz, [0] * 5, [PI] * 5, -4.687658),
    "Styblinski-Tang": boxed(styblinski_tang, [-5] * 6, [5] * 6, -39.16617 * 6),
    "Ackley 3": moved(ackley, 3, 30),
    "Ackley 6": moved(ackley, 6, 65),
    "Ackley 10, turned": moved(ackley, 10, 15, True),
    "Rosenbrock 4": moved(rosenbrock, 4, 4),
    "Rosenbrock 8": moved(rosenbrock, 8, 4),
    "Rastrigin 5": moved(rastrigin, 5, 10),
    "Levy 4": moved(levy, 4, 20),
    "Levy 10": moved(levy, 10, 20),
    "Griewank 6": moved(griewank, 6, 200),
    "Zakharov 5": moved(zakharov, 5, 3),
    "Powell 8": moved(powell, 8, 9),
    "ellipsoid 7, turned": moved(lambda x: x**2 @ 1e3 ** ramp(x), 7, 1, True),
    "cone 12, turned": moved(lambda x: (x**2 @ 30 ** ramp(x)) ** 0.5, 12, 1, True),
    "absolute values 5, turned": moved(lambda x: abs(x) @ 5 ** ramp(x), 5, 1, True),
    "largest of 8": moved(lambda x: abs(x).max(), 8, 1),
    "well 5, turned": moved(lambda x: -np.exp(-(x**2) @ 10 ** ramp(x)), 5, 2, True),
    "steps 6": moved(lambda x: np.sum(np.floor(abs(x)) ** 1.5), 6, 20),
    "ringing": boxed(ringing, [0, 0, 0.5, -PI], [5, 2, 8, PI], 0),
    "two peaks": boxed(two_peaks, [0, 0, 0.1] * 2, [3, 4, 1.5] * 2, 0),
    "PID gains": boxed(pid, [-1, -2, -1], [1.5, 1, 1.5]),
    "fastest slide": boxed(fastest_slide, [0.01] * 9, [2] * 9),
    "side lobes": boxed(side_lobes, [0.05] * 6, [1] * 6),
    "line of queues": boxed(line_of_queues, np.linspace(0.55, 2.05, 10), [8] * 10),
}


def dixon_price(x):
    return (x[0] - 1) ** 2 + np.arange(2, len(x) + 1) @ (2 * x[1:] ** 2 - x[:-1]) ** 2


def trid(x):
    return np.sum((x - 1) ** 2) - x[1:] @ x[:-1]


def salomon(x):
    return 1 - np.cos(2 * PI * np.linalg.norm(x)) + np.linalg.norm(x)


def bumps(x):
    """The lowest of seven bowls, of which one goes down to 0 at the origin."""
    rng = np.random.default_rng(len(x))
    centres, floors = rng.uniform(-0.6, 0.6, (7, len(x))), np.linspace(0, 0.6, 7)
    return np.min(floors + np.log1p(8 * ((x - centres + centres[0]) ** 2).sum(axis=1)))


def absorber(x):
    """The highest response of a mass with two tuned dampers, each a frequency and a damping."""
    w = np.linspace(0.6, 1.4, 120)
    pulls = sum(
        0.03 * w**2 * (f * f + 2j * z * f * w) / (f * f - w**2 + 2j * z * f * w)
        for f, z in np.reshape(x, (2, 2))
    )
    return np.abs(1 / (1 - w**2 + 0.02j * w - pulls)).max()


def coating(depths):
    """The mean reflectance of glass under layers of two materials."""
    waves, admittance = np.linspace(0.45, 0.7, 15), 1.52
    for depth, index in zip(depths, [2.1, 1.38, 2.1, 1.38], strict=True):
        turn = 1j * np.tan(2 * PI * index * depth / waves)
        admittance = index * (admittance + index * turn) / (index + admittance * turn)
    return np.mean(np.abs((1 - admittance) / (1 + admittance)) ** 2)


def reactor(heats):
    """Minus the yield of B in A -> B -> C, with a temperature for each stage."""
    a, b = 1.0, 0.0
    for heat in np.repeat(heats, 8):
        first, second = 4000 * np.exp(-2500 / heat) / 48, 6.2e5 * np.exp(-5000 / heat) / 48
        a, b = a / (1 + first * a), b * np.exp(-second) + a - a / (1 + first * a)
    return -b


def depots(x):
    towns = np.random.default_rng(3).random((40, 2))
    return np.linalg.norm(towns[:, None] - np.reshape(x, (-1, 2)), axis=2).min(axis=1).mean()


def epidemic(x):
    def cases(spread, recovery, first):
        healthy, ill, counts = 1.0, 10.0**first, []
        for _ in range(60):
            new = healthy * (1 - np.exp(-spread * ill))
            healthy, ill = healthy - new, ill * (1 - recovery) + new
            counts.append(ill)
        return np.array(counts)

    return np.mean(np.abs(cases(*x) - cases(0.42, 0.13, -2.6)))


def portfolio(holdings):
    rng = np.random.default_rng(5)
    returns = 0.3 + rng.standard_t(5, (300, len(holdings))) @ rng.uniform(-0.5, 0.8, (11, 11))
    return np.log(np.mean(np.exp(-returns @ holdings)))


# Written after the tuning.
HELD_OUT = {
    "Himmelblau": boxed(
        lambda x: (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2, [-5, -5], [6, 6], 0
    ),
    "Bukin": moved(lambda x: 10 * abs(x[1] - 0.3 * x[0] ** 2) ** 0.5 + abs(x[0]), 2, 6),
    "Dixon-Price": boxed(dixon_price, [-3] * 6, [6] * 6, 0),
    "Trid": boxed(trid, [-64] * 8, [64] * 8, -112),
    "Salomon": moved(salomon, 4, 10),
    "Alpine": moved(lambda x: np.abs(x * np.sin(x) + 0.1 * x).sum(), 7, 10),
    "Schwefel": boxed(lambda x: -x @ np.sin(np.abs(x) ** 0.5), [-500] * 3, [500] * 3, -1256.9487),
    "different powers, turned": moved(
        lambda x: np.sum(np.abs(x) ** (2 + 4 * ramp(x))) ** 0.5, 9, 5, True
    ),
    "lopsided 12, turned": moved(lambda x: np.sum(np.exp(x) - x), 12, 6, True),
    "seven bowls": moved(bumps, 5, 1),
    "vibration absorber": boxed(absorber, [0.6, 0.01] * 2, [1.5, 0.4] * 2),
    "optical coating": boxed(coating, [0] * 4, [0.16] * 4),
    "staged reactor": boxed(reactor, [298] * 6, [398] * 6),
    "four depots": boxed(depots, [0] * 8, [1] * 8),
    "epidemic": boxed(epidemic, [0.05, 0.02, -5], [1.5, 0.5, -1], 0),
    "portfolio": boxed(portfolio, [-0.6] * 11, [1] * 11),
}


@functools.cache
def instance(name, seed):
    rng = np.random.default_rng([seed, *name.encode()])
    f, size, least = (TUNED | HELD_OUT)[name](rng)
    return Instance(f, size, least, np.median([f(u) for u in rng.random((300, size))]))
