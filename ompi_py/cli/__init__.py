"""The `ompi-py` command, and the runners `python -m ompi_py` and `python -m oshmem_py`."""
