"""Tries bad values for shmem4py's variables, then prints the options that hold."""

import mpi4py
import pytest

import ompi_py
from oshmem_py import rc

rc.initialize = False
mpi4py.rc.thread_level = "serialized"
for name, value in (("THREAD_LEVEL", "several"), ("INITIALIZE", "perhaps")):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ompi_py.ParameterError, match=name):
        patch.setenv(f"SHMEM4PY_RC_{name}", value)
        from oshmem_py import shmem
from oshmem_py import shmem

print(rc.initialize, rc.threads, rc.thread_level, rc.finalize, shmem.query_thread().name)
