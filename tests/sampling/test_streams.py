import pickle

import numpy as np
from scipy import stats

from gradless.sampling.streams import Streams


def draws(rng):
    return [rng.random(), rng.integers(9, dtype=np.int32), *(c.random() for c in rng.spawn(2))]


def test_a_stream_depends_on_its_seed_and_number_alone():
    used = Streams(5)
    draws(used(8))
    assert draws(used(3)) == draws(Streams(5)(3)) == draws(pickle.loads(pickle.dumps(used))(3))
    assert not np.isin(draws(used(3))[2:], draws(used(4)) + draws(Streams(6)(3))).any()


def test_neighbouring_streams_look_independent():
    streams = Streams(0)
    firsts = np.array([streams(number).random() for number in range(20_000)])
    assert stats.kstest(firsts, "uniform").pvalue > 0.001
    assert stats.pearsonr(firsts[1:], firsts[:-1]).pvalue > 0.001
