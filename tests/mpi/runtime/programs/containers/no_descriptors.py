"""Rank 1 starts with no descriptor to spare."""

from start import leave_descriptors, use_both_packages

import ompi_py.runtime  # noqa: F401

leave_descriptors((1,), spare=0)
use_both_packages()
