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


class SIGNAL(enum.IntEnum):
    """What a put does to its signal."""

    SET = 1
    ADD = 2


class CTX(enum.IntFlag):
    """Promises about the use of a context. Every context here is safe in any thread, so none is needed."""

    PRIVATE = 1
    SERIALIZED = 2
    NOSTORE = 4


class SESSION(enum.IntFlag):
    """Hints about a burst of operations on a context."""

    BATCH = 1


class _Named(str, enum.Enum):
    """Each member equals, hashes and prints as its name in lower case."""

    def __str__(self) -> str:
        return str(self.value)

    __hash__ = str.__hash__


class AMO(_Named):
    """Atomic memory operations. Each equals its name in lower case."""

    SET = "set"
    INC = "inc"
    ADD = "add"
    AND = "and"
    OR = "or"
    XOR = "xor"


class OP(_Named):
    """Reduction operators. Each equals its name in lower case."""

    AND = "and"
    OR = "or"
    XOR = "xor"
    MAX = "max"
    MIN = "min"
    SUM = "sum"
    PROD = "prod"


CMP_EQ, CMP_NE, CMP_GT, CMP_LE, CMP_LT, CMP_GE = CMP
SIGNAL_SET, SIGNAL_ADD = SIGNAL
CTX_PRIVATE, CTX_SERIALIZED, CTX_NOSTORE = CTX
(SESSION_BATCH,) = SESSION
AMO_SET, AMO_INC, AMO_ADD, AMO_AND, AMO_OR, AMO_XOR = AMO
OP_AND, OP_OR, OP_XOR, OP_MAX, OP_MIN, OP_SUM, OP_PROD = OP
