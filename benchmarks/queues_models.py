"""The same networks written for SimPy and for Ciw, for the queue benchmarks."""

import bisect
import itertools
import math
import random
from functools import partial

import ciw
import simpy

from gradless import queues


def log_parameters(times):
    variance = math.log1p(times.scv)
    return math.log(times.mean) - variance / 2, math.sqrt(variance)


def for_ciw(network):
    """Translate a network of exponential and lognormal times."""

    def law(times):
        if isinstance(times, queues.Lognormal):
            return ciw.dists.Lognormal(*log_parameters(times))
        return times and ciw.dists.Exponential(1 / times.mean)

    def by_class(describe):
        return {name: describe(path) for name, path in network.paths.items()}

    def servers(station):
        if not isinstance(shifts := station.servers, queues.Schedule):
            return shifts
        staff, ends = [int(n) for n in shifts.rates], shifts.durations.cumsum().tolist()
        return ciw.Schedule(staff, ends, preemption=station.shift_end == "resume" and "resume")

    stations = list(network.stations.values())
    numbers = range(len(stations))
    extras = {}
    if any(any(path.patience) for path in network.paths.values()):
        extras["reneging_time_distributions"] = by_class(lambda p: [*map(law, p.patience)])
    return ciw.create_network(
        arrival_distributions=by_class(lambda p: [law(p.sources.get(n)) for n in numbers]),
        service_distributions=by_class(lambda p: [law(times) for times in p.service]),
        routing=by_class(lambda p: [[row.get(n, 0.0) for n in numbers] for row in p.routes]),
        priority_classes=by_class(lambda p: int(p.priority)),
        number_of_servers=[servers(station) for station in stations],
        queue_capacities=[station.capacity - station.most_servers for station in stations],
        **extras,
    )


def run_ciw(network, customers, seed):
    """Return the number who left."""
    ciw.seed(seed)
    simulation = ciw.Simulation(for_ciw(network))
    simulation.simulate_until_max_customers(customers, method="Arrive")
    return len(simulation.nodes[-1].all_individuals)


def simpy_servers(env, station):
    """Shifts change the resource's capacity in place, which is the lightest way in SimPy."""
    resource = simpy.Resource(env, station.most_servers)

    def work(shifts):
        steps = zip(shifts.rates.tolist(), shifts.durations.tolist(), strict=True)
        for servers, duration in itertools.cycle(steps):
            resource._capacity = int(servers)
            while resource.queue and resource.count < servers:
                resource._trigger_put(None)
            yield env.timeout(duration)

    if isinstance(station.servers, queues.Schedule):
        env.process(work(station.servers))
    return resource


def run_simpy(network, customers, seed):
    """Return the number who left. It measures only their mean stay, to keep SimPy light."""
    rng, env = random.Random(seed), simpy.Environment()
    (path,) = network.paths.values()
    stations = network.stations.values()
    servers = [simpy_servers(env, station) for station in stations]
    rooms = [s.capacity < math.inf and simpy.Resource(env, s.capacity) for s in stations]
    services = [
        partial(rng.lognormvariate, *log_parameters(times))
        if isinstance(times, queues.Lognormal)
        else partial(rng.expovariate, 1 / times.mean)
        for times in path.service
    ]
    routes = [([*row, None], list(itertools.accumulate(row.values()))) for row in path.routes]
    stays = []

    def customer(at):
        arrived, place = env.now, None
        while at is not None:
            with servers[at].request() as server:
                yield server
                yield env.timeout(services[at]())
                targets, shares = routes[at]
                target = targets[bisect.bisect(shares, rng.random())] if shares else None
                next_place = None
                if target is not None and rooms[target]:
                    yield (next_place := rooms[target].request())
            if place:
                rooms[at].release(place)
            at, place = target, next_place
        stays.append(env.now - arrived)

    def arrivals():
        doors = list(path.sources)
        rates = list(itertools.accumulate(1 / gaps.mean for gaps in path.sources.values()))
        for _ in range(customers):
            yield env.timeout(rng.expovariate(rates[-1]))
            door = bisect.bisect(rates, rng.random() * rates[-1]) if len(doors) > 1 else 0
            env.process(customer(doors[door]))

    env.run(env.process(arrivals()))
    return len(stays)
