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

# A law is a distribution: its family, three parameters, and a span of the tables.
LAW = _record(ints="family first size", floats="a b c")
EXPONENTIAL, CONSTANT, TABLE, MIXTURE, GAMMA, LOGNORMAL, UNIFORM, TRIANGULAR, STEPS = range(9)

# `expected` is how many arrivals a Schedule was due to have sent by the latest one.
SOURCE = _record(ints="mode station kind gap size born", floats="expected", keys="key")
OPEN, RETURNING, SATURATED = range(3)

STATION = _record(ints="servers capacity blocks feed present busy", keys="key")

# A cell is one class at one station. A last row of cells stands for the whole network.
CELL = _record(
    ints="service patience route present waiting blocked",
    floats="changed bin_scale",
)
TALLY = _record(
    floats="arrived full lost served abandoned left waited wait stay "
    "present_area waiting_area blocked_area time"
)

# A customer has at most one event pending, and exists from when their arrival is scheduled.
CUSTOMER = _record(
    ints="status kind level source station target lap ahead behind leaf rank number row",
    floats="entered joined started finished total_wait",
    keys="key",
)
# In this order, events at the same instant are handled.
IN_SERVICE, WAITING, ARRIVING, BLOCKED, UNUSED = range(5)

EVENT = _record(ints="bits customer")
LINE = _record(ints="head tail")

VISIT = _record(ints="customer kind station outcome", floats="arrival start finish departure")
OUTCOMES = ("served", "abandoned", "lost", "present")
SERVED, ABANDONED, LOST, PRESENT = range(4)

RUN = _record(
    ints="leaves unused vacant scheduled fresh free alive blocked arrivals visits section group",
    floats="now",
    keys="seed",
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
    lines: Records  # By station: one for each level, then those blocked from entering.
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
