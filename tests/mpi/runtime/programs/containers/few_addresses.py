"""Uses both packages under a limit on addresses, then asks for too much."""

from harness.data import MIB
from start import leave_addresses, use_both_packages

leave_addresses()
use_both_packages()

from oshmem_py import shmem

try:
    shmem.empty(200 * MIB, "u1")
except MemoryError as error:
    print("PE 1 cannot map" in str(error))
assert shmem.ones(MIB, "u1").all()
