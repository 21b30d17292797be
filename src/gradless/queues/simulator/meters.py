"""What the event loop writes down.

Numbers present are integrated over time, and waits are read from each customer's own clock, so
the two sides of Little's law are measured apart.
"""

import math

import numpy as np

from gradless.jit import inlined
from gradless.queues.simulator import layout
from gradless.queues.simulator.agenda import at
from gradless.queues.simulator.layout import Records, State

_BITS_OF_ONE = int(np.float64(1).view(np.int64))


@inlined
def cell_of(state: State, station: int, who: Records) -> np.uint64:
    """Return the index of the customer's class at a station."""
    return at(station * len(state.levels) + who.kind)


@inlined
def integrate(state: State, index: np.uint64) -> Records:
    """Bring a cell's areas up to now, and return the cell so that its counts can change."""
    cell, tally, now = state.cells[index], state.tallies[index], state.run[0].now
    elapsed = now - cell.changed
    tally.present_area += cell.present * elapsed
    tally.waiting_area += cell.waiting * elapsed
    tally.blocked_area += cell.blocked * elapsed
    cell.changed = now
    return cell


@inlined
def integrate_servers(state: State, number: int) -> None:
    """Bring a station's server time up to now, so that its shift or its overtime can change."""
    station, tally = state.stations[at(number)], state.tallies[at(number * len(state.levels))]
    elapsed = state.run[0].now - station.changed
    tally.server_area += station.servers * elapsed
    tally.overtime_area += max(station.busy - station.servers, 0) * elapsed
    station.changed = state.run[0].now


@inlined
def integrate_all(state: State) -> None:
    """Bring every tally up to now."""
    for number in range(len(state.stations)):
        integrate_servers(state, number)
    for index in range(len(state.cells)):
        integrate(state, at(index))
        state.tallies[index].time = state.run[0].now


@inlined
def add_arrival(tally: Records, full: bool, lost: bool) -> None:
    tally.arrived += 1
    tally.full += full
    tally.lost += lost


@inlined
def add_leaver(tally: Records, outcome: int, wait: float, stay: float) -> None:
    tally.left += 1
    tally.served += outcome == layout.SERVED
    tally.abandoned += outcome == layout.ABANDONED
    tally.waited += wait > 0
    tally.wait += wait
    tally.stay += stay


@inlined
def count_leaver(state: State, index: np.uint64, outcome: int, wait: float, stay: float) -> None:
    """Count a customer who had been let in."""
    add_leaver(state.tallies[index], outcome, wait, stay)
    # Bin 0 holds only those who did not wait at all.
    bits = np.float64(wait * state.cells[index].bin_scale).view(np.int64)
    step = int(bits - _BITS_OF_ONE) >> (52 - layout.BIN_BITS)
    slot = at(min(max(step, int(wait > 0)), layout.BINS - 1))
    state.waits[at(state.run[0].group), index, at(outcome != layout.SERVED), slot] += 1
    state.wait_range[index, slot, 0] = min(state.wait_range[index, slot, 0], wait)
    state.wait_range[index, slot, 1] = max(state.wait_range[index, slot, 1], wait)


@inlined
def close_section(state: State) -> None:
    """Keep the tallies as they stand, and begin the next section."""
    run = state.run[0]
    integrate_all(state)
    for index in range(len(state.cells)):
        state.snapshots[run.section, index] = state.tallies[index]
    run.group = 1 + run.section * layout.GROUPS // layout.SECTIONS
    run.section += 1


@inlined
def open_visit(state: State, who: Records, station: int, outcome: int) -> None:
    """Begin a row of the records, if they are kept."""
    if len(state.visits):
        run = state.run[0]
        who.row = run.visits
        run.visits += 1
        visit = state.visits[who.row]
        visit.customer, visit.kind, visit.station = who.number, who.kind, station
        visit.outcome, visit.arrival = outcome, run.now
        visit.start = visit.finish = visit.wait = math.nan
        visit.departure = run.now if outcome == layout.LOST else math.nan
