"""Random MPI programs that are legal by construction, and running them to see what they observe.

`python -m harness.programs SEED RANKS`, in tests/, prints one.
"""
