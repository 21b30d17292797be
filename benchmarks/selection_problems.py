"""Operations problems whose true means are known, for checking `select`.

A model turns uniform numbers into the cost of each design, so that designs which share a stream
share their demand, their claims or their failures.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import stats
from scipy.special import gammaincinv, ndtr, ndtri


@dataclass
class Problem:
    """`cost(designs, uniforms)` takes a row of `draws` uniform numbers for each design number."""

    name: str
    means: np.ndarray
    cost: Callable
    draws: int = 1
    options: dict = field(default_factory=dict)

    @property
    def costs(self):
        """The true means, with the least the best."""
        return -self.means if self.options.get("maximize") else self.means

    @property
    def divide(self):
        """The worst of the `costs` that should be chosen, and the best of the others."""
        top = self.options.get("top", 1)
        return np.sort(self.costs)[top - 1 : top + 1]


def tabulated(quantile, points=2**16):
    """Return equally likely values of a law, and a function that picks one by a uniform number."""
    values = quantile((np.arange(points) + 0.5) / points)
    return values, lambda u: values[(u * points).astype(int)]


def one_draw(name, designs, quantile, cost, **options):
    """A problem with one random input. Its means are sums over every value of that input."""
    designs, (values, draw) = np.asarray(designs, float), tabulated(quantile)
    means = np.array([cost(design, values).mean() for design in designs])
    return Problem(name, means, lambda i, u: cost(designs[i], draw(u[:, 0])), 1, options)


def newsvendor(name, orders, quantile, shortage, **options):
    def cost(order, demand):
        return np.maximum(order - demand, 0) + shortage * np.maximum(demand - order, 0)

    return one_draw(f"newsvendor, {name}", orders, quantile, cost, **options)


def events(name, fixed, chances, sizes, noise=0.0, own_draws=False, **options):
    """Each design costs `fixed`, and `sizes` more with its chance. A negative size is a gain."""
    fixed, chances, sizes = np.broadcast_arrays(*map(np.atleast_1d, (fixed, chances, sizes)))

    def cost(i, u):
        # Turning the uniform by the golden ratio lets each design's event fall on other streams.
        trigger = (u[:, 0] + own_draws * 0.618034 * i) % 1
        return fixed[i] + sizes[i] * (trigger < chances[i]) + noise * ndtri((u[:, 1] + i / 7) % 1)

    return Problem(name, fixed + chances * sizes, cost, 2, options)


def deductible(name, levels, chance, severity, loading):
    """The buyer keeps a claim up to the deductible, and pays a premium for the rest."""

    def claim(u):
        return np.where(u < chance, severity(np.minimum(u / chance, 1 - 1e-9)), 0.0)

    claims, _ = tabulated(claim)
    premiums = np.array([np.maximum(claims - level, 0).mean() for level in levels]) * loading

    def cost(level, size):
        return np.minimum(size, level) + np.interp(level, levels, premiums)

    return one_draw(f"deductible, {name}", levels, claim, cost)


def staffing(name, servers, load, price, late=None):
    """Wages and one customer's wait in a steady M/M/c queue, or a fine if it exceeds `late`."""
    servers = np.asarray(servers)
    blocked = stats.poisson.pmf(servers, load) / stats.poisson.cdf(servers, load)
    delayed, rate = blocked / (1 - load / servers * (1 - blocked)), servers - load

    def cost(i, u):
        wait = np.maximum(np.log(delayed[i] / u[:, 0]), 0) / rate[i]
        return servers[i] + price * (wait if late is None else wait > late)

    penalty = delayed / rate if late is None else delayed * np.exp(-rate * late)
    return Problem(f"staffing, {name}", servers + price * penalty, cost)


def redundancy(name, units, failure, outage):
    """Units in parallel, at a cost of 1 each. The outage comes if all fail."""
    units = np.asarray(units)

    def cost(i, u):
        return units[i] + outage * ((u < failure).cumprod(axis=1).sum(axis=1) >= units[i])

    return Problem(f"redundancy, {name}", units + outage * failure**units, cost, units.max())


def deadline(name, rates, penalty, due):
    """The speed of an M/M/1 server with unit arrivals, and a job's squared lateness."""

    def cost(rate, work):
        return rate + penalty * np.maximum(work / (rate - 1) - due, 0) ** 2

    return one_draw(f"deadline, {name}", rates, stats.expon.ppf, cost)


def inspection(name, samples, bad_lots, recall):
    """A bad lot has 10% of its parts faulty, and is recalled if the sample shows none."""
    samples = np.asarray(samples)

    def cost(i, u):
        return samples[i] / 20 + recall * (u[:, 0] < bad_lots) * (u[:, 1] < 0.9 ** samples[i])

    means = samples / 20 + recall * bad_lots * 0.9**samples
    return Problem(f"inspection, {name}", means, cost, 2)


def contract(name, fee, quantile, **options):
    """A fixed fee, against a random amount that is scaled to a mean of 1."""
    mean = tabulated(quantile)[0].mean()

    def cost(fixed, amount):
        return fixed * fee + (1 - fixed) * amount / mean

    return one_draw(f"fixed fee, {name}", [0, 1], quantile, cost, **options)


def gamma_demand(u):
    return 10 * gammaincinv(4, u)


def lognormal(median, sigma):
    return lambda u: median * np.exp(sigma * ndtri(u))


def pareto(least, shape):
    return lambda u: least * (1 - u) ** (-1 / shape)


def tuning_problems():
    """The families that were in view while the rule was being made."""
    ten, fifty = np.arange(10), np.arange(50)
    return [
        newsvendor("gamma demand", [40, 50, 60, 70, 80], gamma_demand, 9),
        newsvendor("wide steps", [30, 50, 70, 90], gamma_demand, 9),
        newsvendor("shortage 19", [50, 65, 80, 95], gamma_demand, 19),
        newsvendor("shortage 49", [80, 100], gamma_demand, 49),
        newsvendor("lognormal demand", [20, 45, 70, 110], lognormal(20, 1), 9),
        newsvendor("Poisson demand", range(2, 10), stats.poisson(3).ppf, 14),
        newsvendor("cheap shortage", [5, 15, 25, 35], gamma_demand, 0.08),
        newsvendor("best two of six", [30, 45, 60, 75, 95, 115], gamma_demand, 9, top=2),
        events("a loss of 100 at 5%", [1, 2], [0.05, 0], 100),
        events("a loss of 30 at 5%, in noise", [1, 2], [0.05, 0], 30, noise=0.3),
        events("a gain of 100 at 5%", [1, 2], [0, 0.05], -100),
        events("a gain of 30 at 5%, maximized", [2, 1], [0, 0.05], 30, noise=0.3, maximize=True),
        events("one safe design of ten", 1 + (ten == 0), 0.05 * (ten > 0), 50, own_draws=True),
        events("one safe design of fifty", 1 + (fifty == 0), 0.05 * (fifty > 0), 60, 0.1, True),
        events("one jackpot in fifty", fifty / 10, 0.05 * (fifty == 40), -150, noise=0.2),
        events("two safe designs of six", [2, 2, 1, 1, 1, 1], [0, 0] + 4 * [0.05], 60, top=2),
        events("0/1, failures of 2% and 5%", 0, [0.02, 0.05], 1),
        events("0/1, ten success rates", 0, 0.02 + 0.06 * (ten == 0), 1, 0, True, maximize=True),
        events("0/1, failures of 1% to 10%", 0, [0.01, 0.03, 0.05, 0.1], 1, own_draws=True),
        deductible("lognormal claims", [0, 50, 1e4], 0.05, lognormal(100, 0.7), [0.6, 0.8, 1]),
        deductible("Pareto claims", [0, 100, 1e4], 0.1, pareto(30, 2.5), [0.7, 1, 1]),
        deductible("all or none", [0, 1e4], 0.05, stats.expon(0, 100).ppf, [0.6, 1]),
        deductible("wild claims", [0, 1e5], 0.05, lognormal(50, 1.3), [0.5, 1]),
        deductible("dear cover", [0, 30, 100], 0.05, lognormal(100, 0.5), 1.5),
        staffing("cost of waiting", range(5, 11), 4, 30),
        staffing("a fine for lateness", range(5, 10), 4, 60, late=0.25),
        staffing("near saturation", range(10, 17), 9.9, 10),
        deadline("mild", [1.5, 2, 3, 5], 3, 1),
        deadline("two speeds", [2, 4], 50, 3),
        inspection("few bad lots", [0, 10, 30], 0.05, 100),
        inspection("many bad lots", [0, 5, 15, 30, 60], 0.2, 50),
        redundancy("units fail at 20%", [1, 2, 3, 4], 0.22, 60),
        redundancy("units fail at 5%", [1, 2, 3], 0.05, 50),
        contract("lognormal repairs, σ = 2", 0.75, lognormal(1, 2)),
        contract("Pareto royalties, maximized", 0.8, stats.lomax(2.1).ppf, maximize=True),
    ]


def overbooking(name, bookings, seats, show, bump):
    """Fares from those who fly, less the cost of each passenger who is turned away. Maximized."""
    bookings, shows = np.asarray(bookings), np.arange(max(bookings) + 1)
    below = stats.binom.cdf(shows, bookings[:, None], show)
    profits = np.minimum(shows, seats) - bump * np.maximum(shows - seats, 0)
    means = stats.binom.pmf(shows, bookings[:, None], show) @ profits

    def cost(i, u):
        return profits[(below[i] < u).sum(axis=1)]

    return Problem(f"overbooking, {name}", means, cost, 1, {"maximize": True})


def spares(name, stocks, demand, downtime, **options):
    def cost(stock, failures):
        return stock + downtime * np.maximum(failures - stock, 0)

    return one_draw(f"spare parts, {name}", stocks, demand.ppf, cost, **options)


def overhaul(name, ages, shape, breakdown):
    """A part of Weibull life is renewed at a set age, and costs more if it breaks before."""

    def cost(age, life):
        return (1 + breakdown * (life < age)) / age

    return one_draw(f"overhaul, {name}", ages, stats.weibull_min(shape).ppf, cost)


def levee(name, heights, price, damage):
    """The year's highest water is Gumbel. A flood does a fixed damage, and more with its depth."""

    def cost(height, water):
        return price * height + damage * (water > height) * (1 + (water - height) / 2)

    return one_draw(f"levee, {name}", heights, stats.gumbel_r.ppf, cost)


def routing(name, lines, loads):
    """Whether a call is lost, by Erlang's formula, in each of several exchanges."""
    lost = stats.poisson.pmf(lines, loads) / stats.poisson.cdf(lines, loads)
    return Problem(f"lost calls, {name}", lost, lambda i, u: 1.0 * (u[:, 0] < lost[i]))


def prospects(name, outlays, chances, finds):
    """Each site costs its outlay, and by its own chance yields a lognormal find. Maximized."""
    outlays, chances, finds = np.broadcast_arrays(outlays, chances, finds)
    sigma = 0.5

    def cost(i, u):
        size = finds[i] * np.exp(sigma * ndtri(u[:, -1]) - sigma**2 / 2)
        return size * (u[np.arange(len(i)), i] < chances[i]) - outlays[i]

    means = chances * finds - outlays
    return Problem(f"prospects, {name}", means, cost, len(outlays) + 1, {"maximize": True})


def lending(name, shares, default, correlation, margin):
    """The loss on a share of a large book of loans that default together (Vasicek), less margin."""

    def losses(u):
        return ndtr((ndtri(default) + np.sqrt(correlation) * ndtri(u)) / np.sqrt(1 - correlation))

    return one_draw(f"lending, {name}", shares, losses, lambda x, loss: 100 * x * (loss - margin))


def sourcing(name, backups, outage, shortage):
    """Backup capacity against a supplier that fails now and then, for a geometric time."""

    def days_out(u):
        return stats.geom(0.25).ppf(np.minimum(u / outage, 1 - 1e-9)) * (u < outage)

    def cost(backup, days):
        return 4 * backup + shortage * (1 - backup) ** 2 * days

    return one_draw(f"second source, {name}", backups, days_out, cost)


def asking_price(name, prices, worth):
    """One buyer comes, and pays the price if the thing is worth that much to them. Maximized."""
    return one_draw(f"price, {name}", prices, worth, lambda x, w: x * (w > x), maximize=True)


def appointments(name, slots, visit, waiting):
    """The doctor's time for a slot, and the next patient's wait if a visit runs over."""

    def cost(slot, length):
        return slot + waiting * np.maximum(length - slot, 0)

    return one_draw(f"appointments, {name}", slots, visit, cost)


def held_out_problems():
    """The families that were written once the rule was fixed."""
    forty = np.arange(40)
    return [
        overbooking("100 seats", [100, 104, 108, 112], 100, 0.9, 8),
        overbooking("20 seats", [20, 21], 20, 0.87, 30),
        spares("Poisson failures", range(1, 7), stats.poisson(1.3), 30),
        spares("lumpy failures", [0, 4, 8, 16], stats.nbinom(0.3, 0.1), 12),
        spares("best three of eight", range(0, 24, 3), stats.poisson(5), 20, top=3),
        overhaul("wear-out", [0.15, 0.3, 0.45, 0.7], 3, 20),
        overhaul("two ages", [0.1, 0.22], 2, 80),
        levee("two heights", [3, 6], 1, 100),
        levee("five heights", [1, 2, 3, 5, 8], 2, 120),
        routing("three exchanges", np.array([8, 10, 12]), np.array([5.0, 7.5, 7.0])),
        routing("twenty exchanges", 10, np.linspace(5, 14, 20) + 1.5 * (np.arange(20) > 0)),
        prospects("drill or sell", [-1.0, 2.0], [0, 0.05], 120),
        prospects("forty sites", 1 + forty / 20, 0.05 * (forty % 13 == 12), 40 + 4 * forty),
        lending("lend or not", [0, 1], 0.04, 0.7, 0.02),
        lending("a sound book", [0, 0.5, 1], 0.02, 0.4, 0.03),
        sourcing("all or none", [0, 1], 0.05, 35),
        sourcing("four shares", [0, 0.3, 0.6, 1], 0.06, 30),
        asking_price("a rare rich buyer", [1, 3, 40], pareto(1, 0.8)),
        asking_price("thirty prices", 1.6 ** np.arange(-25, 5), lognormal(1, 0.7)),
        appointments("lognormal visits", [10, 20, 35, 60], lognormal(12, 0.7), 15),
        appointments("Pareto visits", [15, 30], pareto(5, 2.5), 60),
    ]
