"""The compiled change from one shift to the next.

The number on duty changes before anything else in its instant, so that a server who finishes as
their shift ends takes nobody new. Customers are handed back only after that instant's ends of
service, so that none goes back with nothing left to do.
"""

import math

from gradless.jit import inlined
from gradless.queues.simulator import layout
from gradless.queues.simulator.agenda import at, cancel, cut_in, schedule_in, step_out
from gradless.queues.simulator.layout import NOBODY, State
from gradless.queues.simulator.meters import cell_of, integrate, integrate_servers
from gradless.queues.simulator.moves import begin_waiting, send, serve_next


@inlined
def change_shift(state: State, stand_in: int) -> None:
    """Do the next half of a station's change of shift, and schedule the one after."""
    who = state.customers[at(stand_in)]
    station = state.stations[at(who.station)]
    table = state.laws[station.shifts]
    integrate_servers(state, who.station)
    if who.status == layout.SHIFT:
        station.step = (station.step + 1) % table.size
        station.servers = int(state.values[table.first + station.step])
        _put_to_work(state, who.station)
        who.status, delay = layout.HANDOVER, 0.0
    else:
        if station.resumes:
            _hand_back(state, who.station)
        who.status, delay = layout.SHIFT, state.values[table.first + table.size + station.step]
    schedule_in(state, stand_in, delay)


@inlined
def _put_to_work(state: State, number: int) -> None:
    station = state.stations[at(number)]
    while station.busy < min(station.servers, station.present):
        station.busy += 1
        serve_next(state, number)
    if station.feed != NOBODY:
        for _ in range(station.servers - station.busy):
            send(state, station.feed)


@inlined
def _hand_back(state: State, number: int) -> None:
    """Interrupt the lowest priority and the latest to come. The blocked keep their servers."""
    run, station = state.run[0], state.stations[at(number)]
    lines = state.lines.shape[1]
    for index in range(lines // 2, lines - 1):
        in_service = state.lines[number, index]
        while station.busy > station.servers and in_service.tail != NOBODY:
            customer = in_service.tail
            who = state.customers[at(customer)]
            station.busy -= 1
            who.owed = (who.due - run.now) + (who.residual - run.residual)
            cancel(state, customer)
            step_out(state, in_service, customer)
            cut_in(state, state.lines[number, who.level], customer)
            begin_waiting(state, customer, integrate(state, cell_of(state, number, who)))
            if len(state.visits):
                state.visits[who.row].wait = math.nan
