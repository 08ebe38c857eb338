"""The choice between streaming and pulling, on costs that the test makes up."""

from libc.string cimport memset

from ompi_py.channel.exchange_tuner cimport BY_PULLING, ExchangeTuner, Way, choose_way, note_copy
from ompi_py.channel.layout cimport ExchangeCosts


def judge(ns_of, sizes):
    """Whether each of two ranks pulls in each exchange.

    Its own copy of 64 KiB takes `ns_of(rank, exchange, size, pulls)`.
    """
    cdef ExchangeTuner tuners[2]
    cdef ExchangeCosts costs[2]
    cdef Way ways[2]
    cdef int rank
    memset(tuners, 0, sizeof(tuners))
    memset(costs, 0, sizeof(costs))
    taken = []
    for exchange, size in enumerate(sizes):
        for rank in range(2):
            ways[rank] = choose_way(&tuners[rank], &costs[rank], &costs[1 - rank], size)
        taken.append((ways[0] == BY_PULLING, ways[1] == BY_PULLING))
        for rank in range(2):
            note_copy(&costs[rank], size, ways[rank], 64 << 10, ns_of(rank, exchange, size, taken[-1][rank]))
    return taken
