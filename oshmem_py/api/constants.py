"""The enumerations of the API."""

from __future__ import annotations

import enum


class CMP(enum.IntEnum):
    """Comparisons. The symmetric variable is the left operand."""

    EQ = 1
    NE = 2
    GT = 3
    LE = 4
    LT = 5
    GE = 6


class OP(str, enum.Enum):
    """Reduction operators. Each equals, hashes and prints as its name in lower case."""

    AND = "and"
    OR = "or"
    XOR = "xor"
    MAX = "max"
    MIN = "min"
    SUM = "sum"
    PROD = "prod"

    def __str__(self) -> str:
        return str(self.value)

    __hash__ = str.__hash__


CMP_EQ, CMP_NE, CMP_GT, CMP_LE, CMP_LT, CMP_GE = CMP
OP_AND, OP_OR, OP_XOR, OP_MAX, OP_MIN, OP_SUM, OP_PROD = OP
