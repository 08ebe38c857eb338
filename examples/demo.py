"""A tour of ompi-py in a few seconds: mpiexec -n 2 python examples/demo.py

Solves the heat equation by messages and by puts, checks both, then times messages beside mpi4py's.
"""

import sys

import heat_messages
import heat_puts
import ping_pong

if __name__ == "__main__":
    correct = [heat_messages.main(), heat_puts.main()]
    if not all(correct):
        sys.exit(1)
    ping_pong.main()
