"""The check of the layer order catches each way of breaking it, and nothing else."""

import subprocess
import sys

import pytest
from harness import CHECKOUT

TOOL = CHECKOUT / "tools" / "check_layers.py"


def check(root, path, source):
    for name, text in {"ompi_py/__init__.py": "", "oshmem_py/__init__.py": "", path: source}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return subprocess.run([sys.executable, TOOL, root], capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    ("path", "source", "complaint"),
    [
        ("ompi_py/btl/shm.pyx", "from ompi_py.pml.ob1 cimport Frame", ":1: ompi_py.btl may not use"),
        ("ompi_py/btl/shm.pxd", "cimport libc.stdint, ompi_py.coll.shm as shm", "ompi_py.coll.shm"),
        ("ompi_py/btl/shm.pyi", "from ..pml import ob1", "ompi_py.pml.ob1"),
        ("ompi_py/btl/__init__.py", "from .. import (\n    mca,\n    binding,\n)", "ompi_py.binding"),
        ("ompi_py/mca/table.py", "def late():\n    import ompi_py.runtime", ":2: ompi_py.mca may not use"),
        ("ompi_py/errors.py", "from . import mca", "ompi_py.mca"),
        ("ompi_py/binding/install.py", "from ompi_py import MPI", "ompi_py.MPI"),
        ("ompi_py/cli/main.py", "import oshmem_py.memheap", "oshmem_py.memheap"),
        ("oshmem_py/spml/am.pyx", "from oshmem_py.scoll cimport *", "oshmem_py.scoll"),
        ("ompi_py/MPI.py", "from ompi_py import cli", "ompi_py.cli"),
        ("ompi_py/compat/mpich.pyx", "from ompi_py.runtime import fork", "ompi_py.runtime.fork"),
        ("oshmem_py/api/rma.pyx", "from oshmem_py.api cimport pointers", "oshmem_py.api.pointers"),
        ("ompi_py/extras/new.py", "", "extras is not a known layer"),
        ("ompi_py/pml/ob1.pyx", 'include "frames.pxi"', "textual include"),
    ],
)
def test_a_violation_is_named(tmp_path, path, source, complaint):
    result = check(tmp_path, path, source)
    assert result.returncode == 1
    assert result.stdout.startswith(path)
    assert complaint in result.stdout


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("ompi_py/pml/ob1.pyx", "from ompi_py.btl cimport shm\nfrom . cimport frames\ncdef int* p = &q"),
        ("ompi_py/pml/ob1.pyx", "from ompi_py import (\n    errors,\n    mca as parameters,\n)"),
        ("ompi_py/mca/table.py", '"""Use it so:\nfrom ompi_py import MPI\n"""\n# import ompi_py.binding'),
        ("ompi_py/system/atomics.pxd", 'cdef extern from *:\n    """\n    #include "atomics.h"\n    """'),
        ("ompi_py/MPI.py", "from ompi_py import binding, coll"),
        ("oshmem_py/memheap/heap.py", "import ompi_py\nfrom ompi_py.binding import install"),
    ],
)
def test_what_is_allowed_passes(tmp_path, path, source):
    result = check(tmp_path, path, source)
    assert result.returncode == 0, result.stdout + result.stderr
