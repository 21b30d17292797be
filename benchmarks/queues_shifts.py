"""Shifts against the time-varying Markov chain, and against Ciw."""

import harness  # isort: skip
import ciw
import numpy as np
from queues_chain import Chain
from queues_models import for_ciw

from gradless import queues
from gradless.queues import Exponential, Lognormal, Network, Schedule, Station

MEASURES = ["service_level", "L", "Lq", "p_block", "utilization", "overtime"]


def coverage(runs=400):
    rows = []
    rates, servers = [3, 7, 5, 2, 6, 4], [4, 8, 4, 0, 9, 3]
    for rule, abandon, days, replications in [
        ("finish", 0.4, 1, 10),
        ("finish", 0.4, 1, 50),
        ("finish", 0, 1, 200),
        ("resume", 0.4, 1, 50),
        ("finish", 0.4, 30, 1),
        ("resume", 0, 500, 1),
    ]:
        chain = Chain(rates, servers, 8, 22, abandon, rule, within=0.25)
        exact, covered = chain.exact(earlier_days=3 if days > 1 else 0), {}
        options = chain.arguments(Schedule) | {"horizon": 48 * days, "replications": replications}
        for seed in range(10_000, 10_000 + runs):
            hours = queues.simulate(seed=seed, **options).by_interval
            for name, truth in exact.items():
                found = getattr(hours, name)
                given = found.stderr > 1e-9
                hits = (found.low <= truth) & (truth <= found.high)
                covered.setdefault(name, []).extend(hits[given])
        shares = [f"{np.mean(covered[n]):.1%}" if n in covered else "" for n in MEASURES]
        length = f"{replications} days apart" if days == 1 else f"{days} days in a row"
        rows.append([rule, "yes" if abandon else "no", length, *shares])
    harness.table(
        "Shifts: coverage of 95% confidence intervals",
        f"The share that hold the value from the Markov chain, over six intervals and {runs} runs. "
        f"The model is M/M/c/22 with {servers} servers. Figures with no spread are left out. "
        "With abandonment it is seldom full, and so rare a share gets a cautious bound.",
        ["Shift end", "Abandonment", "Run", *MEASURES],
        rows,
    )


class Headcount(ciw.Node):
    """Ciw replaces the whole crew at each change. This keeps those who are still needed."""

    def change_shift(self):
        self.schedule.get_next_shift()
        self.next_shift_change, self.c = self.schedule.next_shift_change_date, self.schedule.c
        self.add_new_servers(self.c - len(self.servers))
        self.send_home()
        self.begin_service_if_possible_change_shift()

    def detatch_server(self, server, individual):
        super().detatch_server(server, individual)
        self.send_home()

    def send_home(self):
        idle = [server for server in self.servers if not server.busy]
        for server in idle[: max(len(self.servers) - self.c, 0)]:
            server.shift_end = self.now
            self.kill_server(server)


def ciw_day(network, node, seed, length=10, steps=4):
    """Return, by station and interval of arrival, the arrivals, the total stay and the served."""
    ciw.seed(seed)
    simulation = ciw.Simulation(for_ciw(network), node_class=node)
    simulation.simulate_until_max_time(2 * length * steps)
    sums = np.zeros((len(network.stations), steps, 3))
    for row in simulation.get_all_records(only=["service", "renege"]):
        if row.arrival_date < length * steps:
            stay, served = row.exit_date - row.arrival_date, row.record_type == "service"
            sums[row.node - 1, int(row.arrival_date // length)] += 1, stay, served
    return sums


def networks():
    def desks(servers, rule, patience=None):
        talk = Lognormal(mean=1, sd=0.8)
        front = Station(talk, servers=Schedule(servers, 10), shift_end=rule, patience=patience)
        back = Station(Exponential(mean=1), servers=2)
        return Network({"front": front, "back": back}, {"front": 2.5}, {"front": {"back": 0.4}})

    patience = Exponential(mean=3)
    yield "resume", "resume", ciw.Node, desks([4, 2, 6, 3], "resume")
    yield "finish, with breaks", "no pre-emption", ciw.Node, desks([5, 0, 7, 0], "finish", patience)
    network = desks([4, 2, 6, 3], "finish", patience)
    yield "finish", "no pre-emption, keeping the crew", Headcount, network
    yield "finish", "no pre-emption (a different rule)", ciw.Node, network


def agreement(runs=1000):
    rows = []
    for ours, theirs, node, network in networks():
        days = np.array([ciw_day(network, node, seed) for seed in range(runs)])
        arrivals, totals = days[..., :1], np.stack([days[..., 1], days[..., 0] - days[..., 2]], -1)
        means = totals.sum(axis=0) / arrivals.sum(axis=0)
        errors = (totals - means * arrivals).std(axis=0) / arrivals.mean(axis=0) / runs**0.5
        result = queues.simulate(network, horizon=40, interval=10, replications=10_000, seed=0)
        parts = [station.by_interval for station in result.stations.values()]
        found, spread = (
            np.array([[getattr(e, field) for e in (p.W, p.p_abandon)] for p in parts]).swapaxes(
                1, 2
            )
            for field in ("mean", "stderr")
        )
        gaps = abs(found - means)[means > 0] / np.hypot(errors, spread)[means > 0]
        rows.append([ours, theirs, len(gaps), float(gaps.max())])
    harness.table(
        "Shifts: agreement with Ciw",
        f"The stay and the abandonment in each interval at two stations, against {runs:,} days of "
        "Ciw. The last row shows that the comparison can tell two rules apart.",
        ["Our rule", "Ciw's", "Figures", "Largest gap in standard errors"],
        rows,
    )


if __name__ == "__main__":
    harness.setting("scipy", "ciw")
    coverage()
    agreement()
