"""Operators in Python, on items of 64-bit numbers."""

import numpy as np


def chain(earlier, later, datatype):
    """Composes the maps x -> a x + b that the first and the last number of each item stand for."""
    first, second = (
        np.frombuffer(side, np.uint64).reshape(-1, datatype.extent // 8) for side in (earlier, later)
    )
    second[:, -1] += second[:, 0] * first[:, -1]
    second[:, 0] *= first[:, 0]


def add(earlier, later, datatype):
    np.frombuffer(later, datatype.typechar)[:] += np.frombuffer(earlier, datatype.typechar)
