"""Measuring the program's calls, for the profile and the trace. `diagnose.profile` words the results."""
