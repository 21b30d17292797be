"""The compiled keeping of tallies for each interval of the day.

An interval holds its start but not its end. A customer is written on the page of the interval in
which they arrived, however much later they leave.
"""

import numpy as np

from gradless.jit import inlined
from gradless.queues.simulator import layout
from gradless.queues.simulator.agenda import at, later, retire, schedule
from gradless.queues.simulator.layout import NOBODY, State
from gradless.queues.simulator.meters import add_arrival, add_leaver, integrate_all

# Arrivals go on after the horizon, as they can overtake those still waiting. At this many horizons
# they stop, so that even a class that is starved gets to leave.
_LAST_ARRIVALS = 2


@inlined
def tick(state: State, stand_in: int) -> None:
    """Turn to the page of the interval that begins now."""
    diary, now = state.diary[0], state.run[0].now
    if not later(_LAST_ARRIVALS * diary.end, now):
        diary.closed = 1
        retire(state, stand_in)
        return
    integrate_all(state)
    if diary.page != NOBODY:
        _add_areas(state, 1.0)
    if not later(diary.end, now):
        diary.page = NOBODY
        schedule(state, stand_in, _LAST_ARRIVALS * diary.end, 0.0)
        return
    intervals = len(state.edges) - 1
    while not later(_interval_end(state), now):
        diary.step += 1
        if diary.step == intervals:
            diary.cycle, diary.step = diary.cycle + 1, 0
    batch = min(diary.cycle - diary.first_cycle, diary.cycles - 1) * diary.batches // diary.cycles
    diary.page = (diary.first_batch + batch) * intervals + diary.step
    _add_areas(state, -1.0)
    schedule(state, stand_in, min(_interval_end(state), diary.end), 0.0)


@inlined
def _interval_end(state: State) -> float:
    return state.diary[0].cycle * state.edges[-1] + state.edges[state.diary[0].step + 1]


@inlined
def _add_areas(state: State, sign: float) -> None:
    """An interval's areas are those at its end less those at its start."""
    for index in range(len(state.cells)):
        entry, tally = state.ledger[state.diary[0].page, index], state.tallies[index]
        entry.present_area += sign * tally.present_area
        entry.waiting_area += sign * tally.waiting_area
        entry.blocked_area += sign * tally.blocked_area
        entry.server_area += sign * tally.server_area
        entry.overtime_area += sign * tally.overtime_area
        entry.time += sign * tally.time


@inlined
def note_arrival(state: State, index: np.uint64, full: bool, lost: bool) -> int:
    """Write down the start of a visit or a trip, and return the page, if one is open."""
    diary = state.diary[0]
    if diary.page != NOBODY:
        add_arrival(state.ledger[at(diary.page), index], full, lost)
        diary.unfinished += not lost
    return diary.page


@inlined
def note_leaver(
    state: State, page: int, index: np.uint64, outcome: int, wait: float, stay: float
) -> None:
    """Write down the end of one that was let in."""
    if page != NOBODY:
        diary, entry = state.diary[0], state.ledger[at(page), index]
        add_leaver(entry, outcome, wait, stay)
        # A wait is a difference of clock readings, and has their rounding.
        in_time = wait <= diary.within + layout.TIE * state.run[0].now
        entry.in_time += in_time and outcome == layout.SERVED
        diary.unfinished -= 1


@inlined
def note_loss(state: State, page: int, index: np.uint64, at_the_door: bool) -> None:
    """Write down that a trip met a full station. One lost further in is also a leaver."""
    if page != NOBODY:
        state.ledger[at(page), index].lost += 1
        state.ledger[at(page), index].full += 1
        state.diary[0].unfinished -= at_the_door
