"""The benchmarks that osu.py runs inside a job. To add one, write its function and list it in catalog.py.

Importing these modules starts no MPI and no OpenSHMEM: impls.py does that, for one implementation only.
"""
