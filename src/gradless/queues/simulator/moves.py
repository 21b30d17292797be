"""The compiled steps of a customer: arriving, waiting, being served, and moving on."""

import numpy as np

from gradless.jit import inlined
from gradless.queues.simulator import layout
from gradless.queues.simulator.agenda import (
    at,
    line_up,
    new_customer,
    retire,
    schedule,
    schedule_in,
    step_out,
)
from gradless.queues.simulator.diary import note_arrival, note_leaver, note_loss
from gradless.queues.simulator.draws import draw, pick, time_when_expected
from gradless.queues.simulator.layout import NOBODY, OUTSIDE, Records, State
from gradless.queues.simulator.meters import (
    add_arrival,
    cell_of,
    count_leaver,
    integrate,
    integrate_servers,
    open_visit,
)
from gradless.sampling.splitmix import subkey

_SERVICE, _PATIENCE, _ROUTE = range(3)


@inlined
def handle(state: State, customer: int) -> None:
    """Act on the end of a customer's present status."""
    run, who = state.run[0], state.customers[at(customer)]
    if who.status == layout.ARRIVING:
        mode, station = state.sources[at(who.source)].mode, state.stations[at(who.target)]
        # The server that a saturated source meant to feed may have gone in this same instant.
        if state.diary[0].closed or (mode == layout.SATURATED and station.busy >= station.servers):
            retire(state, customer)
            return
        if mode == layout.OPEN:
            send(state, who.source)
        who.number, who.entered = run.arrivals, run.now
        run.arrivals += 1
        index = cell_of(state, len(state.stations), who)
        state.tallies[index].arrived += 1
        who.trip_page = note_arrival(state, index, False, False)
    elif who.status == layout.WAITING:
        who.target = OUTSIDE
    else:
        if len(state.visits):
            state.visits[who.row].finish = run.now
        if state.stations[at(who.station)].resumes:
            step_out(state, _in_service(state, who), customer)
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
        index, lost = cell_of(state, who.target, who), _is_full(state, who.target)
        full = lost or who.status == layout.BLOCKED
        add_arrival(state.tallies[index], full, lost)
        who.visit_page = note_arrival(state, index, full, lost)
        outcome = layout.LOST if lost else layout.PRESENT
        open_visit(state, who, who.target, outcome)
    if outcome == layout.PRESENT:
        _join(state, customer)
    else:
        _exit(state, customer, outcome)
    if origin == OUTSIDE or not state.run[0].blocked or _is_full(state, origin):
        return NOBODY
    return state.lines[at(origin), -1].head


@inlined
def _in_service(state: State, who: Records) -> Records:
    return state.lines[at(who.station), -2 - who.level]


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
    who.station, who.joined, who.waited, who.owed = who.target, now, 0.0, 0.0
    station = state.stations[at(who.station)]
    cell = integrate(state, cell_of(state, who.station, who))
    station.present += 1
    cell.present += 1
    if station.busy < station.servers:
        station.busy += 1
        _serve(state, customer, cell)
        return
    line_up(state, state.lines[at(who.station), at(who.level)], customer)
    begin_waiting(state, customer, cell)


@inlined
def begin_waiting(state: State, customer: int, cell: Records) -> None:
    """Count a customer as waiting, and let what is left of their patience run."""
    who = state.customers[at(customer)]
    who.status, who.queued = layout.WAITING, state.run[0].now
    cell.waiting += 1
    if cell.patience != NOBODY:
        patience = draw(state, state.laws[at(cell.patience)], _key(state, who, _PATIENCE))
        schedule_in(state, customer, max(patience - who.waited, 0.0))


@inlined
def _stop_waiting(state: State, customer: int, cell: Records) -> None:
    who = state.customers[at(customer)]
    who.waited += state.run[0].now - who.queued
    cell.waiting -= 1
    step_out(state, state.lines[at(who.station), at(who.level)], customer)


@inlined
def _serve(state: State, customer: int, cell: Records) -> None:
    who, now = state.customers[at(customer)], state.run[0].now
    who.status = layout.IN_SERVICE
    if len(state.visits):
        state.visits[who.row].wait = who.waited
        if not who.owed:
            state.visits[who.row].start = now
    if state.stations[at(who.station)].resumes:
        line_up(state, _in_service(state, who), customer)
    service = who.owed or draw(state, state.laws[at(cell.service)], _key(state, who, _SERVICE))
    schedule_in(state, customer, service)
    # Drawn ahead of need, so that nothing has to wait for the answer.
    who.target = int(pick(state, state.laws[at(cell.route)], _key(state, who, _ROUTE)))


@inlined
def _leave(state: State, customer: int, outcome: int) -> None:
    run, who = state.run[0], state.customers[at(customer)]
    index = cell_of(state, who.station, who)
    cell = integrate(state, index)
    cell.present -= 1
    state.stations[at(who.station)].present -= 1
    if outcome == layout.ABANDONED:
        _stop_waiting(state, customer, cell)
    wait = who.waited
    who.total_wait += wait
    _count(state, who.visit_page, index, outcome, wait, run.now - who.joined)
    if len(state.visits):
        state.visits[who.row].wait = wait
        state.visits[who.row].departure = run.now
        state.visits[who.row].outcome = outcome
    if outcome == layout.ABANDONED:
        return
    if who.status == layout.BLOCKED:
        cell.blocked -= 1
        run.blocked -= 1
        step_out(state, state.lines[at(who.target), -1], customer)
    _pass_server_on(state, who.station)


@inlined
def _count(
    state: State, page: int, index: np.uint64, outcome: int, wait: float, stay: float
) -> None:
    # Those who come after the horizon are there only to compete with those who came before.
    if page != NOBODY or not state.diary[0].following:
        count_leaver(state, index, outcome, wait, stay)
    note_leaver(state, page, index, outcome, wait, stay)


@inlined
def _pass_server_on(state: State, number: int) -> None:
    station = state.stations[at(number)]
    if station.busy > station.servers:  # This one's shift is over.
        integrate_servers(state, number)
        station.busy -= 1
    elif station.present < station.busy:
        station.busy -= 1
        if station.feed != NOBODY:
            send(state, station.feed)
    else:
        serve_next(state, number)


@inlined
def serve_next(state: State, number: int) -> None:
    """Give a server, who is already counted as busy, to the first in line."""
    level = 0
    while state.lines[at(number), at(level)].head == NOBODY:
        level += 1
    customer = state.lines[at(number), at(level)].head
    cell = integrate(state, cell_of(state, number, state.customers[at(customer)]))
    _stop_waiting(state, customer, cell)
    _serve(state, customer, cell)


@inlined
def _exit(state: State, customer: int, outcome: int) -> None:
    who = state.customers[at(customer)]
    index = cell_of(state, len(state.stations), who)
    if outcome == layout.LOST:
        state.tallies[index].lost += 1
        state.tallies[index].full += 1
        note_loss(state, who.trip_page, index, who.station == OUTSIDE)
    if who.station != OUTSIDE:
        stay = state.run[0].now - who.entered
        _count(state, who.trip_page, index, outcome, who.total_wait, stay)
    retire(state, customer)
    if state.sources[at(who.source)].mode == layout.RETURNING:
        send(state, who.source)


@inlined
def send(state: State, number: int) -> None:
    """Make a source's next customer, and schedule their arrival."""
    run, source = state.run[0], state.sources[at(number)]
    customer = new_customer(state)
    source.born += 1
    who, law = state.customers[at(customer)], state.laws[at(source.gap)]
    who.key = subkey(source.key, source.born)
    gap = draw(state, law, who.key)
    who.status, who.source, who.kind = layout.ARRIVING, number, source.kind
    who.level, who.station, who.target = state.levels[at(source.kind)], OUTSIDE, source.station
    who.lap, who.total_wait = 0, 0.0
    if law.family == layout.STEPS:
        source.expected += gap
        time = time_when_expected(state, law, source.expected)
        schedule(state, customer, max(time, run.now), 0.0)
    else:
        schedule_in(state, customer, gap)


@inlined
def _key(state: State, who: Records, purpose: int) -> np.uint64:
    return subkey(who.key ^ state.stations[at(who.station)].key, 3 * who.lap + purpose)
