"""One run of the event loop: its memory, its pauses, and the search for deadlock."""

import math

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import require_memory
from gradless.queues.network import DeadlockError, Network
from gradless.queues.simulator import layout
from gradless.queues.simulator.day import Day
from gradless.queues.simulator.layout import NOBODY, Records, State
from gradless.queues.simulator.loop import advance
from gradless.queues.simulator.tables import Tables

# Between these, Python can act on Ctrl-C.
_EVENTS_BETWEEN_PAUSES = 2**22
# The tree of events has two nodes a leaf, and its leaves double when they run out.
_NODES_A_CUSTOMER = 4
_NO_WAITS_YET = np.tile([math.inf, 0.0], (1, layout.BINS, 1))
# With no page open, these are only ever read.
_NO_DIARY, _NO_EDGES = np.zeros(1, layout.DIARY), np.empty(0)
_NO_DIARY["page"] = NOBODY
_NO_LEDGER = np.empty((0, 0), layout.TALLY)
MAX_PRESENT = 10_000_000


def run(network: Network, state: State) -> State:
    """Simulate to the last of the ends, and return the final state."""
    before = math.nan
    while True:
        reason = advance(state, _EVENTS_BETWEEN_PAUSES)
        now = float(state.run["now"][0])
        if state.run["blocked"][0]:
            _report_deadlock(state, network)
        if reason == layout.FINISHED:
            return state
        if reason == layout.CROWDED:
            state = _with_room(state)
        elif reason == layout.STUCK or now == before:
            raise ValueError(
                f"The clock cannot move past {now:.6g}. Check for times that are all zero, or "
                "that differ in size by more than floats can add."
            )
        else:
            before = now if state.run["alive"][0] < _EVENTS_BETWEEN_PAUSES else math.nan


def follow(network: Network, state: State, counted: bool) -> None:
    """Run on until all who are in the diary have left.

    Its ledger takes them in. If they are `counted`, so do the waits of the whole run.
    """
    if state.diary["unfinished"][0]:
        state.diary["following"], state.run["section"] = 1, 0
        state.run["group"] = layout.GROUPS if counted else 0
        sequel = state._replace(
            cells=_copy(state.cells),
            end_times=np.array([math.inf]),
            end_arrivals=np.array([layout.UNLIMITED]),
            visits=state.visits[:0],
            wait_range=state.wait_range if counted else state.wait_range.copy(),
        )
        run(network, sequel)


def empty(
    network: Network,
    tables: Tables,
    ends: tuple[FloatArray, IntArray],
    day: Day | None,
    replication: int,
    seed: int,
    records: bool,
) -> State:
    """Return the state at time 0."""
    cells = len(tables.cells)
    shape = (layout.GROUPS + 1, cells, 1 + _can_leave_unserved(network), layout.BINS)
    require_memory(
        16 * math.prod(shape),
        f"A network with {cells:,} pairs of station and class",
        "Merge some classes.",
    )
    fed = tables.most_fed  # A shift that begins can make this many customers at once.
    room = _slots(max(sum(tables.sources["size"].tolist()), fed), 256 + 8 * cells)
    run = np.zeros(1, layout.RUN)
    run["free"], run["vacant"], run["seed"], run["reserve"] = NOBODY, NOBODY, seed, fed + 2
    lines = np.full((len(tables.stations), 4 * len(set(tables.levels.tolist())) + 2), NOBODY)
    wait_range = _NO_WAITS_YET.repeat(cells, axis=0)
    return State(
        *tables[:5],
        _copy(tables.sources),
        _copy(tables.stations),
        _copy(tables.cells),
        lines.view(layout.LINE),
        *ends,
        run=run,
        agenda=np.empty(_NODES_A_CUSTOMER * room, layout.EVENT),
        customers=np.empty(room, layout.CUSTOMER),
        visits=np.empty(4096 * records, layout.VISIT),
        tallies=np.zeros(cells, layout.TALLY),
        snapshots=np.empty((layout.SECTIONS + 1, cells), layout.TALLY),
        waits=np.zeros(shape, np.int64),
        wait_range=wait_range,
        diary=day.diary(replication) if day else _NO_DIARY,
        edges=day.edges if day else _NO_EDGES,
        ledger=day.ledger if day else _NO_LEDGER,
    )


def _can_leave_unserved(network: Network) -> bool:
    return any(any(path.patience) for path in network.paths.values()) or any(
        station.when_full == "lose" for station in network.stations.values()
    )


def _slots(present: int, spare: int) -> int:
    if present > MAX_PRESENT:
        raise ValueError(
            f"More than {MAX_PRESENT:,} customers are in the model at once, which is the limit. "
            "If a station cannot keep up, add servers, a capacity or patience, or shorten the run."
        )
    return present + spare


def _with_room(state: State) -> State:
    run = state.run[0]
    spare = int(run["blocked"] + run["reserve"])
    if run["alive"] + spare > len(state.customers):
        room = _slots(int(run["alive"]), int(run["alive"]) + spare)
        require_memory(room * 320, f"Room for {room:,} customers", "Shorten the run.")
        agenda = _copy(state.agenda, _NODES_A_CUSTOMER * room)
        return state._replace(customers=_copy(state.customers, room), agenda=agenda)
    rows = 2 * len(state.visits) + spare
    require_memory(2 * rows * layout.VISIT.itemsize, "records=True", "Shorten the run.")
    return state._replace(visits=_copy(state.visits, rows))


def _copy(records: Records, length: int | None = None) -> Records:
    """Return a copy, perhaps with room to spare. As bytes, it is far faster than by fields."""
    copy = np.empty(length or len(records), records.dtype)
    copy.view(np.uint8)[: records.nbytes] = records.view(np.uint8)
    return copy


def _report_deadlock(state: State, network: Network) -> None:
    """Raise if some stations wait only for each other. That lasts, so any pause can find it."""
    names = list(network.stations)
    cells = state.cells[: -len(state.levels)].reshape(len(names), -1)
    # A station that is closed or short of staff will move again in its largest shift.
    most = [station.most_servers for station in network.stations.values()]
    frozen = cells["blocked"].sum(axis=1) >= np.array(most)
    # Someone who will give up waiting will also make room.
    frozen &= ~((cells["waiting"] > 0) & (cells["patience"] != NOBODY)).any(axis=1)
    if frozen.sum() < 2:
        return
    customers = state.customers[: state.run["fresh"][0]]
    held = customers[customers["status"] == layout.BLOCKED]
    while (hopeful := frozen[held["station"]] & ~frozen[held["target"]]).any():
        frozen[held["station"][hopeful]] = False
    held = held[frozen[held["station"]]]
    # Stations that merely feed the cycle are victims, not causes.
    while not (awaited := np.isin(held["station"], held["target"])).all():
        held = held[awaited]
    if len(held):
        pairs = sorted(set(zip(held["station"], held["target"], strict=True)))
        waits = ", ".join(f"{names[one]!r} waits for {names[other]!r}" for one, other in pairs)
        raise DeadlockError(
            f"Deadlock at time {held['finished'].max():.6g}: {waits}, and all are full. Give one "
            "of them unlimited capacity or when_full='lose', or limit the customers inside."
        )
