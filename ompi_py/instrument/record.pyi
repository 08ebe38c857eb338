import enum
from collections.abc import Iterator
from typing import Any

CHUNK_HEADER_SIZE: int

class Server(enum.IntEnum):
    OURS = 0
    NATIVE_METHOD = 1
    NATIVE_BY_SELECTION = 2
    NATIVE_COMMUNICATOR = 3
    NATIVE_INTERCOMMUNICATOR = 4
    NATIVE_REQUEST = 5

class Part(enum.IntEnum):
    TEXT = 0
    SITES = 1
    PEERS = 2
    EVENTS = 3
    TOTALS = 4
    JOB = 5
    CLOCK = 6

class EventKind(enum.IntEnum):
    CALL = 0
    SENT = 1
    RECEIVED = 2

def open_record(ranks: int, trace_bytes: int) -> None: ...
def start_wall_clock() -> None: ...
def stop_wall_clock() -> None: ...
def is_open() -> bool: ...
def snapshot() -> dict[Part, bytes]: ...
def read_chunk_header(data: bytes) -> tuple[int, Part, int]: ...
def read_name(text: bytes, offset: int) -> str: ...
def read_totals(data: bytes) -> dict[str, int]: ...
def read_sites(data: bytes) -> list[dict[str, Any]]: ...
def read_peers(data: bytes) -> list[tuple[int, int]]: ...
def read_clock_offsets(data: bytes) -> list[tuple[int, int]]: ...
def read_events(
    ring: bytes, written: int
) -> Iterator[tuple[int, int, int, int, int, int, int, int, float, float]]: ...
