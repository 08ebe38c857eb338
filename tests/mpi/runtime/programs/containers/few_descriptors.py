"""Every rank starts with three descriptors to spare."""

from start import leave_descriptors, use_both_packages

leave_descriptors((0, 1), spare=3)
use_both_packages()
