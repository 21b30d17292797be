"""The arrays that the event loop works on.

Every model is data of these same types, so one compiled loop serves them all.
"""

from typing import Any, NamedTuple

import numpy as np

from gradless.arrays import FloatArray, IntArray

Records = Any  # A structured array, or one record of it.


def _record(*, ints: str = "", floats: str = "", keys: str = "") -> np.dtype[np.void]:
    kinds = ((ints, np.int64), (floats, np.float64), (keys, np.uint64))
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


NOBODY = -1
OUTSIDE = -1
UNLIMITED = 2**62

# Times this many floats apart are the same instant. The clock carries its rounding error along, so
# 3 × 0.1 and 0.3, or any two ways to reach one time, end a few floats apart however long the run.
TIE_FLOATS = 16
TIE = TIE_FLOATS * 2.0**-52  # The most that this is, as a share of the time.

# A law is a distribution: its family, three parameters, and a span of the tables.
LAW = _record(ints="family first size", floats="a b c")
EXPONENTIAL, CONSTANT, TABLE, MIXTURE, GAMMA, LOGNORMAL, UNIFORM, TRIANGULAR, STEPS = range(9)

# `expected` is how many arrivals a Schedule was due to have sent by the latest one.
SOURCE = _record(ints="mode station kind gap size born", floats="expected", keys="key")
OPEN, RETURNING, SATURATED = range(3)

# `shifts` is a law whose table holds the servers of each step, then the durations of the steps.
STATION = _record(
    ints="servers capacity blocks feed resumes shifts step present busy",
    floats="changed",
    keys="key",
)

# A cell is one class at one station. A last row of cells stands for the whole network.
CELL = _record(
    ints="service patience route present waiting blocked",
    floats="changed bin_scale",
)
# What concerns the servers is tallied with the first class. Only the ledger counts `in_time`.
TALLY = _record(
    floats="arrived full lost served abandoned left waited in_time wait stay "
    "present_area waiting_area blocked_area server_area overtime_area time"
)

# A customer has at most one event pending, and exists from when their arrival is scheduled.
# The event is at `due` + `residual`. They last entered the line at `queued`, having `waited` so
# long on this visit already. One who was handed back is still `owed` some service.
# The shifts of a station and the ticks of the diary are each the events of a stand-in.
CUSTOMER = _record(
    ints="status kind level source station target lap ahead behind leaf rank number row "
    "trip_page visit_page",
    floats="due residual entered joined queued waited finished owed total_wait",
    keys="key",
)
# In this order, events at the same instant are handled.
TICK, SHIFT, IN_SERVICE, HANDOVER, WAITING, ARRIVING, BLOCKED, UNUSED = range(8)

EVENT = _record(ints="bits customer")
LINE = _record(ints="head tail")

VISIT = _record(ints="customer kind station outcome", floats="arrival start finish departure wait")
OUTCOMES = ("served", "abandoned", "lost", "present")
SERVED, ABANDONED, LOST, PRESENT = range(4)

RUN = _record(
    ints="leaves unused vacant scheduled fresh free alive blocked arrivals visits section group "
    "reserve",
    floats="now residual",
    keys="seed",
)
# The diary covers `cycles` rounds of the intervals from `start` to `end`, and spreads them over
# `batches` of the ledger. `page` is where it now writes, and `unfinished` counts the visits and
# trips that it has seen begin but not end.
DIARY = _record(
    ints="first_cycle cycles first_batch batches cycle step page unfinished following closed",
    floats="start end within",
)
# Why the loop returned.
FINISHED, PAUSED, CROWDED, STUCK = range(4)

# The warm-up is section 0. The rest of a run is cut into SECTIONS, and waits are counted in bins
# for each of GROUPS runs of sections.
SECTIONS = 32
GROUPS = 8
# Bins are even on a log scale, as floats are: the exponent and the leading bits index them.
BIN_BITS = 5
OCTAVES = 31  # With a power of 2, the same bin of every cell would compete for one cache line.
BINS = OCTAVES << BIN_BITS


class State(NamedTuple):
    """A model and a run of it. Nothing else is needed to go on from a pause."""

    laws: Records
    accept: FloatArray
    alias: IntArray
    values: FloatArray
    levels: IntArray  # Of priority, by class.
    sources: Records
    stations: Records
    cells: Records
    # By station: those waiting at each level; where shifts can interrupt them, those in service at
    # each level, last level first; and those blocked from entering.
    lines: Records
    end_times: FloatArray  # A section ends at its time, or once its arrivals have come.
    end_arrivals: IntArray
    run: Records
    agenda: Records
    customers: Records
    visits: Records  # Empty unless records were asked for.
    tallies: Records  # By cell, since time 0.
    snapshots: Records  # The tallies at the end of each section.
    waits: IntArray  # By group, cell, unserved or not, and bin.
    wait_range: FloatArray  # The least and greatest wait in each cell's bins.
    diary: Records
    edges: FloatArray  # Of the intervals in a cycle. Empty unless they were asked for.
    ledger: Records  # Tallies by page and cell. A page is one interval of one batch.
