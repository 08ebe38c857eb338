"""Ways to spoil a rank's shared memory before the engine starts. Importing this starts MPI."""

import contextlib
import errno

from mpi4py import MPI

from ompi_py.channel import backing
from ompi_py.channel.backing import BACKINGS
from ompi_py.channel.segment import map_anonymous


def refuse(*arguments):
    raise PermissionError(errno.EPERM, "refused by the test")


def replace(components=tuple(BACKINGS), **functions):
    for name in components:
        BACKINGS[name] = BACKINGS[name]._replace(**functions)


rank = MPI.COMM_WORLD.rank


def memfd_refused():
    backing.create_memfd = refuse


def one_rank_cannot_attach_memfd():
    if rank == 1:
        replace(["memfd"], attach=refuse)


def only_sysv():
    memfd_refused()
    replace(["posix"], create=refuse)


def two_containers():
    container = str(rank % 2)
    for name, real in list(BACKINGS.items()):

        @contextlib.contextmanager
        def create(size, real=real):
            with real.create(size) as (segment, locator):
                yield segment, container + locator

        def attach(locator, size, real=real):
            return real.attach(locator[1:], size) if locator[0] == container else refuse()

        replace([name], create=create, attach=attach)


def attaches_to_other_memory():
    if rank == 1:
        replace(attach=lambda _, size: map_anonymous(size))


def no_shared_memory():
    replace(create=refuse)
