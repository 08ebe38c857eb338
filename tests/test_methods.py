"""The manual's table of communicator methods is complete and true."""

import json
import re
from pathlib import Path

from harness import run_script

PAGE = Path(__file__).resolve().parents[1] / "docs" / "methods.md"

# Calls each method with an argument that none takes, so nothing happens but the routing.
OBSERVE = """
    import inspect, json
    from mpi4py import MPI

    def methods():
        classes = [kind for kind in vars(MPI).values() if isinstance(kind, type)]
        return {
            (kind, name): getattr(member, "__func__", member)
            for kind in classes
            if issubclass(kind, MPI.Comm)
            for name, member in vars(kind).items()
            if not name.startswith("_") and (callable(member) or isinstance(member, classmethod))
        }

    def looks(function):
        return function.__name__, function.__doc__, str(inspect.signature(function))

    originals = methods()
    import ompi_py
    ompi_py.install()
    grid = MPI.COMM_WORLD.Create_cart([1])
    seen = []
    for (kind, name), function in methods().items():
        assert looks(function) == looks(originals[kind, name]), name
        if function is originals[kind, name]:
            seen.append((name, "native"))
            continue
        try:
            function(grid, no_such_argument=None)
        except TypeError:
            pass
        if ompi_py.stats()["native_calls"].get(name):
            seen.append((name, "native, counted"))
        else:
            makes_child = function.__code__.co_filename.endswith("children.py")
            seen.append((name, "native, result ours" if makes_child else "ours"))
    print(json.dumps(seen))
"""


def test_the_table_says_who_serves_every_method():
    rows = re.findall(r"^\| [^|]+ \| (ours|native[^|]*) \| (`.*`) \|$", PAGE.read_text(), re.MULTILINE)
    documented = [(name, server) for server, names in rows for name in re.findall(r"`(\w+)`", names)]
    seen = {tuple(pair) for pair in json.loads(run_script(OBSERVE, 1, mca={"pml": "ob1"}).check().stdout[0])}
    assert sorted(documented) == sorted(seen)
