"""Both ranks receive first, and try again whatever happens."""

from harness.started import left, world

from ompi_py import DeadlockError

while True:
    try:
        world.recv(source=left)
    except DeadlockError:
        print("caught")
