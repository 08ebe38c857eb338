"""Prints, for each of the communicator classes' methods, who is seen to serve it."""

import contextlib
import inspect
import json
import pickle

from mpi4py import MPI

import ompi_py


def methods(*bases):
    classes = [kind for kind in vars(MPI).values() if isinstance(kind, type) and issubclass(kind, bases)]
    return {
        (kind, name): getattr(member, "__func__", member)
        for kind in classes
        for name, member in vars(kind).items()
        if not name.startswith("_") and (callable(member) or isinstance(member, classmethod))
    }


def looks(function):
    return function.__name__, function.__doc__, function.__module__, str(inspect.signature(function))


def server_of(name, function):
    """An argument that none takes is refused by whoever parses them, so nothing happens but the routing."""
    before = ompi_py.stats()["native_calls"].get(name, 0)
    with contextlib.suppress(TypeError):
        function(grid, no_such_argument=None)
    if ompi_py.stats()["native_calls"].get(name, 0) > before:
        return "native, counted"
    if function.on_communicator is not None:
        return "ours"
    return "native" if function.around is None else "native, result ours"


originals = methods(object)
ompi_py.install()
grid = MPI.COMM_WORLD.Create_cart([1])
for key, function in methods(object).items():
    if function is not originals[key]:
        assert function.__wrapped__ is originals[key], key  # One wrapper,
        assert not inspect.isfunction(function), key  # which is compiled.
        assert looks(function) == looks(originals[key]), key
assert pickle.loads(pickle.dumps(MPI.Comm.Send)) is MPI.Comm.Send
seen = [
    (name, "native, untouched" if function is originals[kind, name] else server_of(name, function))
    for (kind, name), function in methods(MPI.Comm).items()
]
print(json.dumps(seen))
