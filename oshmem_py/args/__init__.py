"""Argument checks, for Python and compiled callers alike."""
