"""Starts OpenSHMEM under a limit on addresses."""

from start import leave_addresses

leave_addresses()

from oshmem_py import shmem  # noqa: F401
