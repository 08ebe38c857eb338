"""The names and values from which NumPy builds the pickles of its numbers, as NumPy itself gives them.

Checked on NumPy 1.26 and 2.4. `datatype/pickling.pyx` compares our pickles of `samples()` with pickle's, and
leaves arrays and scalars to pickle if they differ.
"""

from typing import Any

import numpy as np

DTYPES = tuple(np.dtype(code) for code in "?bhilqBHILQefdgFDG")


def _recipe(value: Any) -> Any:
    return value.__reduce_ex__(5)


FROMBUFFER, SCALAR = _recipe(np.zeros(1))[0], _recipe(np.float64(0))[0]
NAMES = {
    function: (function.__module__, function.__qualname__) for function in (FROMBUFFER, SCALAR, np.dtype)
}
"""These are the very strings that pickle would meet, since its memo goes by identity. So are the next."""
C_ORDER, FORTRAN_ORDER = (_recipe(np.zeros((2, 2), order=order))[1][-1] for order in ("C", "F"))
CODES_AND_STATES = {dtype.num: (_recipe(dtype)[1][0], _recipe(dtype)[2]) for dtype in DTYPES}


def samples() -> list[object]:
    frozen = np.zeros((2, 200), np.int8, order="F")
    frozen.flags.writeable = False
    return [
        *((np.ones(1, dtype), dtype.type(1)) for dtype in DTYPES),
        [
            "numpy",
            "C",
            frozen,
            frozen[:, :2],
            np.zeros(()),
            np.zeros((0, 1, 2, 3)),
            frozen,
            b"\1",
            np.int8(1),
        ],
    ]
