"""The event loop."""

import math

import numpy as np

from gradless.jit import compiled, inlined
from gradless.queues.simulator import layout
from gradless.queues.simulator.agenda import at, line_up, next_time, schedule, step_out, take_next
from gradless.queues.simulator.draws import draw, pick, time_when_expected
from gradless.queues.simulator.layout import NOBODY, OUTSIDE, Records, State
from gradless.queues.simulator.meters import (
    cell_of,
    close_section,
    count_leaver,
    integrate,
    open_visit,
)
from gradless.sampling.splitmix import subkey

_SERVICE, _PATIENCE, _ROUTE = range(3)


@compiled
def advance(state: State, events: int) -> int:
    """Handle up to this many events, and say why the loop returned."""
    return _advance(state, events)


@inlined
def _advance(state: State, events: int) -> int:
    run = state.run[0]
    if not run.fresh:
        for source in range(len(state.sources)):
            for _ in range(state.sources[source].size):
                _send(state, source)
    for _ in range(events):
        time = next_time(state)
        while True:
            if run.arrivals < state.end_arrivals[at(run.section)]:
                if time <= state.end_times[at(run.section)]:
                    break
                run.now = state.end_times[run.section]
            close_section(state)
            if run.section > layout.SECTIONS:
                return layout.FINISHED
        if time == math.inf:
            return layout.STUCK
        # One event can move every blocked customer, and each move can take a slot or a row.
        spare = run.blocked + 2
        if run.alive + spare > len(state.customers) or 0 < len(state.visits) < run.visits + spare:
            return layout.CROWDED
        run.now = time
        _handle(state, take_next(state))
    return layout.PAUSED


@inlined
def _handle(state: State, customer: int) -> None:
    run, who = state.run[0], state.customers[at(customer)]
    if who.status == layout.ARRIVING:
        mode = state.sources[at(who.source)].mode
        if mode == layout.SATURATED:
            station = state.stations[at(who.target)]
            if station.busy == station.servers:  # Someone took the server in this same instant.
                _retire(state, customer)
                return
        elif mode == layout.OPEN:
            _send(state, who.source)
        who.number = run.arrivals
        run.arrivals += 1
        state.tallies[cell_of(state, len(state.stations), who)].arrived += 1
    elif who.status == layout.WAITING:
        who.target = OUTSIDE
    else:
        if len(state.visits):
            state.visits[who.row].finish = run.now
        if _must_hold(state, who):
            _block(state, customer)
            return
    # Each place given up lets in the longest blocked, who gives up a place in turn.
    while customer != NOBODY:
        customer = _move(state, customer)


@inlined
def _move(state: State, customer: int) -> int:
    """Take a customer to their target, and return whoever can now have their place."""
    who = state.customers[at(customer)]
    origin = who.station
    outcome = layout.ABANDONED if who.status == layout.WAITING else layout.SERVED
    if origin != OUTSIDE:
        _leave(state, customer, outcome)
    if who.target != OUTSIDE:
        tally = state.tallies[cell_of(state, who.target, who)]
        tally.arrived += 1
        full = _is_full(state, who.target)
        tally.full += full or who.status == layout.BLOCKED
        outcome = layout.LOST if full else layout.PRESENT
        open_visit(state, who, who.target, outcome)
        tally.lost += full
    if outcome == layout.PRESENT:
        _join(state, customer)
    else:
        _exit(state, customer, outcome)
    if origin == OUTSIDE or not state.run[0].blocked or _is_full(state, origin):
        return NOBODY
    return state.lines[at(origin), -1].head


@inlined
def _is_full(state: State, station: int) -> bool:
    return state.stations[at(station)].present == state.stations[at(station)].capacity


@inlined
def _must_hold(state: State, who: Records) -> bool:
    # Going round again at the same station needs no new place.
    if who.target == OUTSIDE or who.target == who.station:
        return False
    return _is_full(state, who.target) and state.stations[at(who.target)].blocks != 0


@inlined
def _block(state: State, customer: int) -> None:
    who = state.customers[at(customer)]
    who.status, who.finished = layout.BLOCKED, state.run[0].now
    integrate(state, cell_of(state, who.station, who)).blocked += 1
    state.run[0].blocked += 1
    line_up(state, state.lines[at(who.target), -1], customer)


@inlined
def _join(state: State, customer: int) -> None:
    who, now = state.customers[at(customer)], state.run[0].now
    # Stations only go up within a lap, so a station and a lap name one visit.
    who.lap += who.target <= who.station
    who.station, who.joined = who.target, now
    station = state.stations[at(who.station)]
    cell = integrate(state, cell_of(state, who.station, who))
    station.present += 1
    cell.present += 1
    if station.busy < station.servers:
        station.busy += 1
        _serve(state, customer, cell)
        return
    who.status = layout.WAITING
    cell.waiting += 1
    line_up(state, state.lines[at(who.station), at(who.level)], customer)
    if cell.patience != NOBODY:
        patience = draw(state, state.laws[at(cell.patience)], _key(state, who, _PATIENCE))
        schedule(state, customer, now + patience)


@inlined
def _serve(state: State, customer: int, cell: Records) -> None:
    who, now = state.customers[at(customer)], state.run[0].now
    who.status, who.started = layout.IN_SERVICE, now
    if len(state.visits):
        state.visits[who.row].start = now
    service = draw(state, state.laws[at(cell.service)], _key(state, who, _SERVICE))
    schedule(state, customer, now + service)
    # Drawn ahead of need, so that nothing has to wait for the answer.
    who.target = int(pick(state, state.laws[at(cell.route)], _key(state, who, _ROUTE)))


@inlined
def _leave(state: State, customer: int, outcome: int) -> None:
    run, who = state.run[0], state.customers[at(customer)]
    index = cell_of(state, who.station, who)
    cell = integrate(state, index)
    cell.present -= 1
    state.stations[at(who.station)].present -= 1
    wait = (run.now if outcome == layout.ABANDONED else who.started) - who.joined
    who.total_wait += wait
    count_leaver(state, index, outcome, wait, run.now - who.joined)
    if len(state.visits):
        state.visits[who.row].departure = run.now
        state.visits[who.row].outcome = outcome
    if outcome == layout.ABANDONED:
        cell.waiting -= 1
        step_out(state, state.lines[at(who.station), at(who.level)], customer)
        return
    if who.status == layout.BLOCKED:
        cell.blocked -= 1
        run.blocked -= 1
        step_out(state, state.lines[at(who.target), -1], customer)
    _pass_server_on(state, who.station)


@inlined
def _pass_server_on(state: State, number: int) -> None:
    station = state.stations[at(number)]
    if station.present < station.busy:
        station.busy -= 1
        if station.feed != NOBODY:
            _send(state, station.feed)
        return
    level = 0
    while state.lines[at(number), at(level)].head == NOBODY:
        level += 1
    line = state.lines[at(number), at(level)]
    customer = line.head
    step_out(state, line, customer)
    cell = integrate(state, cell_of(state, number, state.customers[at(customer)]))
    cell.waiting -= 1
    _serve(state, customer, cell)


@inlined
def _exit(state: State, customer: int, outcome: int) -> None:
    who = state.customers[at(customer)]
    index = cell_of(state, len(state.stations), who)
    if outcome == layout.LOST:
        state.tallies[index].lost += 1
        state.tallies[index].full += 1
    if who.station != OUTSIDE:
        count_leaver(state, index, outcome, who.total_wait, state.run[0].now - who.entered)
    _retire(state, customer)
    if state.sources[at(who.source)].mode == layout.RETURNING:
        _send(state, who.source)


@inlined
def _send(state: State, number: int) -> None:
    """Make a source's next customer, and schedule their arrival."""
    run, source = state.run[0], state.sources[at(number)]
    customer = run.free
    if customer == NOBODY:
        customer = run.fresh
        run.fresh += 1
    else:
        run.free = state.customers[at(customer)].behind
    run.alive += 1
    source.born += 1
    who, law = state.customers[at(customer)], state.laws[at(source.gap)]
    who.key = subkey(subkey(run.seed ^ source.key, 1), source.born)
    gap = draw(state, law, who.key)
    who.entered = run.now + gap
    if law.family == layout.STEPS:
        source.expected += gap
        who.entered = max(time_when_expected(state, law, source.expected), run.now)
    who.status, who.source, who.kind = layout.ARRIVING, number, source.kind
    who.level, who.station, who.target = state.levels[at(source.kind)], OUTSIDE, source.station
    who.lap, who.total_wait, who.leaf = 0, 0.0, NOBODY
    schedule(state, customer, who.entered)


@inlined
def _retire(state: State, customer: int) -> None:
    run, who = state.run[0], state.customers[at(customer)]
    who.status, who.behind = layout.UNUSED, run.free
    run.free = customer
    run.alive -= 1


@inlined
def _key(state: State, who: Records, purpose: int) -> np.uint64:
    return subkey(who.key ^ state.stations[at(who.station)].key, 3 * who.lap + purpose)
