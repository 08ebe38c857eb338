import enum
import inspect
from functools import _lru_cache_wrapper

SLOTS: tuple[str, ...]
VERSION: int

class Method(enum.IntEnum):
    Send = 0
    Ssend = 1
    Recv = 2
    Sendrecv = 3
    Isend = 4
    Issend = 5
    Irecv = 6
    Barrier = 7
    Bcast = 8
    Reduce = 9
    Allreduce = 10
    Scan = 11
    Exscan = 12
    Reduce_scatter_block = 13
    Reduce_scatter = 14
    Gather = 15
    Allgather = 16
    Scatter = 17
    Alltoall = 18
    Gatherv = 19
    Allgatherv = 20
    Scatterv = 21
    Alltoallv = 22
    Get_rank = 23
    Get_size = 24
    Bsend = 25
    Sendrecv_replace = 26
    Probe = 27
    Iprobe = 28
    Wait = 29
    Test = 30
    Cancel = 31
    Free = 32
    is_live = 33
    Waitall = 34
    Testall = 35
    Waitany = 36
    Testany = 37
    Waitsome = 38
    Testsome = 39
    Get_source = 40
    Get_tag = 41
    Get_count = 42
    new_status = 43

def class_of(method: int) -> type: ...

parameters_of: _lru_cache_wrapper[tuple[inspect.Parameter, ...]]
slots_of: _lru_cache_wrapper[dict[str, int]]
