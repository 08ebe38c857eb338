"""The segment components: three ways to make shared memory that another process can attach.

`create` is a context manager: others may attach while it is open, and nothing outlives the mappings once it
has closed. Every name is random and every mode is 0600.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from .segment import Segment, attach_sysv, create_memfd, create_sysv, map_file


class Backing(NamedTuple):
    create: Callable[[int], AbstractContextManager[tuple[Segment, str]]]
    """From a size, the segment and its locator."""
    attach: Callable[[str, int], Segment]


def _random_name() -> str:
    return f"ompi-py-{os.urandom(12).hex()}"


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _attach_path(path: str, size: int) -> Segment:
    with _closing(os.open(path, os.O_RDWR)) as descriptor:
        if os.fstat(descriptor).st_size != size:
            raise OSError(f"{path} is another file here")
        return map_file(descriptor, size)


@contextmanager
def _create_memfd(size: int) -> Iterator[tuple[Segment, str]]:
    name = _random_name()
    with _closing(create_memfd(name)) as descriptor:
        os.fchmod(descriptor, 0o600)
        os.ftruncate(descriptor, size)
        yield map_file(descriptor, size), f"/proc/{os.getpid()}/fd/{descriptor} {name}"


def _attach_memfd(locator: str, size: int) -> Segment:
    path, name = locator.split()
    # In another PID namespace the path leads to a stranger's file, which we must not even open.
    if name not in os.readlink(path):
        raise OSError(f"{path} is another file here")
    return _attach_path(path, size)


@contextmanager
def _create_posix(size: int) -> Iterator[tuple[Segment, str]]:
    path = f"/dev/shm/{_random_name()}"
    with _closing(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)) as descriptor:
        try:
            os.ftruncate(descriptor, size)
            yield map_file(descriptor, size), path
        finally:
            os.unlink(path)


@contextmanager
def _create_sysv(size: int) -> Iterator[tuple[Segment, str]]:
    segment, identifier = create_sysv(size)
    yield segment, str(identifier)


BACKINGS = {
    "memfd": Backing(_create_memfd, _attach_memfd),
    "posix": Backing(_create_posix, _attach_path),
    "sysv": Backing(_create_sysv, lambda locator, size: attach_sysv(int(locator), size)),
}
