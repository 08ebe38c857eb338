"""A tour of ompi-py in a few seconds: mpiexec -n 2 python examples/demo.py

Solves the heat equation by messages and by puts, checks both, then times messages beside mpi4py's on
the same MPI. `make demo` passes --no-timing, and times them beside mpi4py's on the faster of two MPIs.
"""

import sys

import heat_messages
import heat_puts
import ping_pong

if __name__ == "__main__":
    correct = [heat_messages.main(), heat_puts.main()]
    if not all(correct):
        sys.exit(1)
    if "--no-timing" not in sys.argv:
        ping_pong.main()
