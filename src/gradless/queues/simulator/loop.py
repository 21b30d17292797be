"""The event loop."""

import math

from gradless.jit import compiled, inlined
from gradless.queues.simulator import layout
from gradless.queues.simulator.agenda import at, later, next_time, stand_in, take_next
from gradless.queues.simulator.diary import tick
from gradless.queues.simulator.layout import NOBODY, OUTSIDE, State
from gradless.queues.simulator.meters import close_section
from gradless.queues.simulator.moves import handle, send
from gradless.queues.simulator.shifts import change_shift
from gradless.sampling.splitmix import subkey


@compiled
def advance(state: State, events: int) -> int:
    """Handle up to this many events, and say why the loop returned."""
    return _advance(state, events)


@inlined
def _advance(state: State, events: int) -> int:
    run, diary = state.run[0], state.diary[0]
    if not run.fresh:
        _begin(state)
    for _ in range(events):
        if diary.following and not diary.unfinished:
            return layout.FINISHED
        time = next_time(state)
        while True:
            if run.arrivals < state.end_arrivals[at(run.section)]:
                if not later(time, state.end_times[at(run.section)]):
                    break
                run.now = max(run.now, state.end_times[run.section])
            close_section(state)
            if run.section > layout.SECTIONS:
                return layout.FINISHED
        if time == math.inf:
            return layout.STUCK
        # One event can move every blocked customer, and each move can take a slot or a row.
        spare = run.blocked + run.reserve
        if run.alive + spare > len(state.customers) or 0 < len(state.visits) < run.visits + spare:
            return layout.CROWDED
        customer = take_next(state, time)
        status = state.customers[at(customer)].status
        if status >= layout.WAITING or status == layout.IN_SERVICE:
            handle(state, customer)
        elif status == layout.TICK:
            tick(state, customer)
        else:
            change_shift(state, customer)
    return layout.PAUSED


@inlined
def _begin(state: State) -> None:
    for number in range(len(state.sources)):
        source = state.sources[number]
        source.key = subkey(state.run[0].seed ^ source.key, 1)
        for _ in range(source.size):
            send(state, number)
    for number in range(len(state.stations)):
        if state.stations[number].shifts != NOBODY:
            stand_in(state, layout.HANDOVER, number, 0.0)
    if len(state.edges):
        stand_in(state, layout.TICK, OUTSIDE, state.diary[0].start)
