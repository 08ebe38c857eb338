"""Both ranks receive first, catch the error, and end well."""

from harness.started import left, native, rank, right, world

from ompi_py import DeadlockError

try:
    world.recv(source=left)
except DeadlockError:
    native.Barrier()  # Or one rank's message could end the other's wait before that raises.
    print("caught", world.sendrecv(rank, right), world.allreduce(1))
