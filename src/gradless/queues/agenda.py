"""The compiled containers of the event loop: a heap of events, and waiting lines.

Each customer knows their place in the heap, so that serving them replaces their abandonment and
leaves nothing behind. Taking the first event leaves the root vacant, since the next step is nearly
always to schedule another, and one pass down the heap then does for both.
"""

import math

import numpy as np

from gradless.queues.draws import inlined
from gradless.queues.layout import NOBODY, Records, State

# Numba checks a signed index for wrapping around, and these are on the hottest path.
at = np.uint64


@inlined
def _precedes(time: float, rank: int, other_time: float, other_rank: int) -> bool:
    # Without short circuits, there is no branch to mispredict.
    return (time < other_time) | ((time == other_time) & (rank < other_rank))


@inlined
def _put(state: State, place: int, time: float, rank: int, customer: int) -> None:
    event = state.agenda[at(place)]
    event.time, event.rank, event.customer = time, rank, customer
    state.customers[at(customer)].place = place


@inlined
def _settle(state: State, place: int, time: float, rank: int, customer: int) -> None:
    """Put an event in the heap, moving up or down from the empty `place`."""
    agenda, size = state.agenda, state.run[0].events
    while place > 0:
        parent = agenda[at((place - 1) >> 1)]
        if not _precedes(time, rank, parent.time, parent.rank):
            break
        _put(state, place, parent.time, parent.rank, parent.customer)
        place = (place - 1) >> 1
    while 2 * place + 1 < size:
        below = 2 * place + 1
        left, right = agenda[at(below)], agenda[at(min(below + 1, size - 1))]
        below += _precedes(right.time, right.rank, left.time, left.rank)
        child = agenda[at(below)]
        if not _precedes(child.time, child.rank, time, rank):
            break
        _put(state, place, child.time, child.rank, child.customer)
        place = below
    _put(state, place, time, rank, customer)


@inlined
def schedule(state: State, customer: int, time: float) -> None:
    """Make the end of their present status, at `time`, the customer's one pending event."""
    run, who = state.run[0], state.customers[at(customer)]
    # Ties go by status, then to the station listed last, then to the event scheduled first.
    run.scheduled += 1
    rank = (who.status << 61) - (who.station << 46) + run.scheduled
    place = who.place
    if place == NOBODY:
        place = 0 if run.vacant else run.events
        run.events += 1 - run.vacant
        run.vacant = 0
    _settle(state, place, time, rank, customer)


@inlined
def next_time(state: State) -> float:
    """Return the time of the first event, or infinity if there is none."""
    run = state.run[0]
    if run.vacant:
        run.vacant = 0
        run.events -= 1
        if run.events:
            last = state.agenda[at(run.events)]
            _settle(state, 0, last.time, last.rank, last.customer)
    return state.agenda[0].time if run.events else math.inf


@inlined
def take_next(state: State) -> int:
    """Move the clock to the first event, and return its customer."""
    run, first = state.run[0], state.agenda[0]
    run.now, run.vacant = first.time, 1
    first.time = -math.inf  # Nothing may rise into the vacant root.
    state.customers[at(first.customer)].place = NOBODY
    return first.customer


@inlined
def line_up(state: State, line: Records, customer: int) -> None:
    """Add a customer to the back of a line."""
    who = state.customers[at(customer)]
    who.ahead, who.behind = line.tail, NOBODY
    if line.tail == NOBODY:
        line.head = customer
    else:
        state.customers[at(line.tail)].behind = customer
    line.tail = customer


@inlined
def step_out(state: State, line: Records, customer: int) -> None:
    """Take a customer out of a line, from anywhere in it."""
    who = state.customers[at(customer)]
    if who.ahead == NOBODY:
        line.head = who.behind
    else:
        state.customers[at(who.ahead)].behind = who.behind
    if who.behind == NOBODY:
        line.tail = who.ahead
    else:
        state.customers[at(who.behind)].ahead = who.ahead
