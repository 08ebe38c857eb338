"""NumPy values sent as objects, by the communicator's own methods and by mpi4py.util.pkl5."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from .cases import Cases
from .impls import MpiJob
from .messages import object_ping_pong
from .payload import Doubles, addend, expect, total
from .timing import Options, Result, Results, measure

ARRAYS_IN_DICT = 8
LONG_BYTES = 32 << 20  # from here an iteration takes a good part of a second, so one is warm-up enough


def objects(job: MpiJob, options: Options) -> Results:
    """send (a ping-pong, timed one way), bcast and allreduce of float64 arrays, alone or eight in a dict"""
    return CASES.measure(job, options)


def _send(
    job: MpiJob, options: Options, size: int, in_dict: bool = False, pkl5: bool = False
) -> Result | None:
    comm, data = _comm(job, pkl5), addend(size, 0)
    if job.rank >= 2:
        return None
    if size >= LONG_BYTES:
        options = replace(options, warmup=min(options.warmup, 1))
    timing, echo = object_ping_pong(job, options, _pack(data, in_dict), comm)
    expect("the object after the ping-pong", _unpack(echo), data)
    return timing.result(size, operations=2)


def _bcast(job: MpiJob, options: Options, size: int, in_dict: bool = False, pkl5: bool = False) -> Result:
    data = addend(size, 0)
    return _collective(job, options, _comm(job, pkl5).bcast, None if job.rank else _pack(data, in_dict), data)


def _allreduce(job: MpiJob, options: Options, size: int) -> Result:
    return _collective(job, options, job.comm.allreduce, addend(size, job.rank), total(size, job.ranks))


def _allreduce_scalar(job: MpiJob, options: Options) -> Result:
    return _collective(job, options, job.comm.allreduce, addend(8, job.rank)[0], total(8, job.ranks))


def _collective(
    job: MpiJob, options: Options, call: Callable[[Any], Any], part: object, wanted: Doubles
) -> Result:
    latest = None

    def loop(iterations: int) -> None:
        nonlocal latest
        for _ in repeat(None, iterations):
            latest = call(part)

    timing = measure(loop, job.largest, options)
    expect("the result", _unpack(latest), wanted)
    return timing.result(wanted.nbytes)


def _comm(job: MpiJob, pkl5: bool) -> Any:
    return importlib.import_module("mpi4py.util.pkl5").Intracomm(job.comm) if pkl5 else job.comm


def _pack(data: Doubles, in_dict: bool) -> object:
    if not in_dict:
        return data
    return {f"layer {index}": part.copy() for index, part in enumerate(np.array_split(data, ARRAYS_IN_DICT))}


def _unpack(message: Any) -> Any:
    return np.concatenate(list(message.values())) if isinstance(message, dict) else message


CASES: Cases[MpiJob] = Cases(
    plain={"allreduce_scalar": _allreduce_scalar},
    sized={
        "send": _send,
        "send_dict": partial(_send, in_dict=True),
        "bcast": _bcast,
        "bcast_dict": partial(_bcast, in_dict=True),
        "allreduce": _allreduce,
        "pkl5_send": partial(_send, pkl5=True),
        "pkl5_send_dict": partial(_send, in_dict=True, pkl5=True),
        "pkl5_bcast": partial(_bcast, pkl5=True),
        "pkl5_bcast_dict": partial(_bcast, in_dict=True, pkl5=True),
    },
)
