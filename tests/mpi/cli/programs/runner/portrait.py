"""Prints all that a program can see of how it was started."""

import atexit
import pickle
import sys


def shown(value):
    return getattr(value, "name", None), type(value).__name__, value if isinstance(value, str) else None


print(sys.argv, sys.path, sys.modules["__main__"].__dict__ is globals())
print(sorted((name, shown(value)) for name, value in globals().items()))
print([name for name in ("mpi4py", "numpy", "oshmem_py.shmem") if name in sys.modules])
atexit.register(lambda: print(pickle.loads(pickle.dumps(shown)) is shown))
