"""`all_fail.py PACKAGE`: every rank raises."""

from start import log, meet, rank

log.write("logged")
meet()
raise KeyError(rank)
