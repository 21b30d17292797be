"""The compiled containers of the event loop: the pending events, and waiting lines.

Events are the leaves of a tournament tree, in which each node holds the earlier of its two
children. Unlike in a heap, the path of an update is known before any comparison, so the processor
never has to guess. Each customer knows their leaf, and serving them overwrites their abandonment.
The leaf of the event just taken is left vacant, since the next step usually schedules another.
"""

import math

import numpy as np

from gradless.jit import inlined
from gradless.queues.simulator.layout import NOBODY, TIE_FLOATS, UNUSED, Records, State

# Numba checks a signed index for wrapping around, and these are on the hottest path.
at = np.uint64

# Times are compared by their bits, which is quicker and gives the same order. An unused leaf has
# bits past those of infinity, and links to the next unused leaf in place of a customer.
_INFINITY = int(np.float64(math.inf).view(np.int64))


@inlined
def _unused(leaf: int) -> int:
    return _INFINITY + (leaf + 1) * 2 * TIE_FLOATS  # Far enough apart never to tie.


@inlined
def _bits(time: float) -> int:
    return int(np.float64(time).view(np.int64))


@inlined
def later(time: float, other: float) -> bool:
    """Return whether `time` is after `other` by more than rounding."""
    return _bits(time) - _bits(other) > TIE_FLOATS


@inlined
def _set_leaf(state: State, leaf: int, bits: int, customer: int) -> None:
    node = state.run[0].leaves + leaf
    while True:
        winner = state.agenda[at(node)]
        winner.bits, winner.customer = bits, customer
        if node == 1:
            return
        rival = state.agenda[at(node ^ 1)]
        loses = rival.bits < bits
        if at(rival.bits - bits + TIE_FLOATS) <= at(2 * TIE_FLOATS):
            loses = state.customers[at(rival.customer)].rank < state.customers[at(customer)].rank
        # Written as a choice between two values, this would be compiled to a branch.
        customer = state.agenda[at(node ^ loses)].customer
        bits = min(bits, rival.bits)
        node >>= 1


@inlined
def _widen(state: State) -> None:
    """Make the tree the left half of one twice as wide, whose other leaves are unused."""
    run = state.run[0]
    width = run.leaves
    while width:
        for column in range(width):
            state.agenda[2 * width + column] = state.agenda[width + column]
            leaf = run.leaves + column * (run.leaves // width)
            added = state.agenda[3 * width + column]
            added.bits, added.customer = _unused(leaf), leaf + 1
        width //= 2
    if not run.leaves:
        state.agenda[1].customer = 1
    run.leaves = max(2 * run.leaves, 1)


@inlined
def schedule_in(state: State, customer: int, delay: float) -> None:
    """Make the end of their present status, after `delay`, the customer's one pending event."""
    # Kahan's summation: what the sum rounds off is kept, and goes into the next one.
    run = state.run[0]
    step = delay + run.residual
    time = run.now + step
    schedule(state, customer, time, step - (time - run.now))


@inlined
def schedule(state: State, customer: int, time: float, residual: float) -> None:
    """Do the same for an event at `time`, which falls short of the exact time by `residual`."""
    run, who = state.run[0], state.customers[at(customer)]
    who.due, who.residual = time, residual
    # Ties go by status, then to the station listed last, then to the event scheduled first.
    run.scheduled += 1
    who.rank = (who.status << 60) - (who.station << 46) + run.scheduled
    if who.leaf == NOBODY:
        who.leaf, run.vacant = run.vacant, NOBODY
    if who.leaf == NOBODY:
        if run.unused == run.leaves:
            _widen(state)
        who.leaf = run.unused
        run.unused = state.agenda[at(run.leaves + who.leaf)].customer
    _set_leaf(state, who.leaf, _bits(time), customer)


@inlined
def cancel(state: State, customer: int) -> None:
    """Drop a customer's pending event."""
    who = state.customers[at(customer)]
    _free_leaf(state, who.leaf)
    who.leaf = NOBODY


@inlined
def _free_leaf(state: State, leaf: int) -> None:
    _set_leaf(state, leaf, _unused(leaf), state.run[0].unused)
    state.run[0].unused = leaf


@inlined
def next_time(state: State) -> float:
    """Return the time of the first event, or infinity if there is none."""
    run = state.run[0]
    if run.vacant != NOBODY:
        _free_leaf(state, run.vacant)
        run.vacant = NOBODY
    return float(np.int64(min(state.agenda[1].bits, _INFINITY)).view(np.float64))


@inlined
def take_next(state: State, time: float) -> int:
    """Move the clock to the first event, which is at `time`, and return its customer."""
    run, customer = state.run[0], state.agenda[1].customer
    who = state.customers[at(customer)]
    # Within an instant the clock stands still, so that a wait of nothing is exactly 0.
    if later(time, run.now):
        run.now = time
    run.residual = (who.due - run.now) + who.residual
    run.vacant, who.leaf = who.leaf, NOBODY
    return customer


@inlined
def new_customer(state: State) -> int:
    """Take an unused slot."""
    run = state.run[0]
    customer = run.free
    if customer == NOBODY:
        customer = run.fresh
        run.fresh += 1
    else:
        run.free = state.customers[at(customer)].behind
    run.alive += 1
    state.customers[at(customer)].leaf = NOBODY
    return customer


@inlined
def stand_in(state: State, status: int, station: int, time: float) -> None:
    """Schedule an event that is no customer's."""
    customer = new_customer(state)
    who = state.customers[at(customer)]
    who.status, who.station = status, station
    schedule(state, customer, time, 0.0)


@inlined
def retire(state: State, customer: int) -> None:
    """Give a slot back."""
    run, who = state.run[0], state.customers[at(customer)]
    who.status, who.behind = UNUSED, run.free
    run.free = customer
    run.alive -= 1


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
def cut_in(state: State, line: Records, customer: int) -> None:
    """Add a customer to the head of a line."""
    who = state.customers[at(customer)]
    who.ahead, who.behind = NOBODY, line.head
    if line.head == NOBODY:
        line.tail = customer
    else:
        state.customers[at(line.head)].ahead = customer
    line.head = customer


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
