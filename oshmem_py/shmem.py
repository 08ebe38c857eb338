"""OpenSHMEM, with the names and signatures of `shmem4py.shmem`. Importing this starts it, collectively."""

import ompi_py.runtime  # noqa: F401  (says so clearly if nothing is compiled)

from .api.atomics import atomic_add, atomic_and, atomic_compare_swap, atomic_fetch, atomic_fetch_add, atomic_fetch_and, atomic_fetch_inc, atomic_fetch_or, atomic_fetch_xor, atomic_inc, atomic_or, atomic_set, atomic_swap, atomic_xor
from .api.collectives import and_reduce, barrier_all, broadcast, collect, fcollect, max_reduce, min_reduce, or_reduce, prod_reduce, reduce, sum_reduce, sync_all, xor_reduce
from .api.constants import CMP, CMP_EQ, CMP_GE, CMP_GT, CMP_LE, CMP_LT, CMP_NE, OP, OP_AND, OP_MAX, OP_MIN, OP_OR, OP_PROD, OP_SUM, OP_XOR
from .api.memory import alloc, array, del_array, empty, free, fromalloc, full, new_array, ones, zeros
from .api.queries import my_pe, n_pes
from .api.rma import fence, get, put, quiet
from .api.waits import test, wait_until
from .runtime.startup import finalize, init

__all__ = ['CMP', 'CMP_EQ', 'CMP_GE', 'CMP_GT', 'CMP_LE', 'CMP_LT', 'CMP_NE', 'OP', 'OP_AND', 'OP_MAX', 'OP_MIN', 'OP_OR', 'OP_PROD', 'OP_SUM', 'OP_XOR', 'alloc', 'and_reduce', 'array', 'atomic_add', 'atomic_and', 'atomic_compare_swap', 'atomic_fetch', 'atomic_fetch_add', 'atomic_fetch_and', 'atomic_fetch_inc', 'atomic_fetch_or', 'atomic_fetch_xor', 'atomic_inc', 'atomic_or', 'atomic_set', 'atomic_swap', 'atomic_xor', 'barrier_all', 'broadcast', 'collect', 'del_array', 'empty', 'fcollect', 'fence', 'finalize', 'free', 'fromalloc', 'full', 'get', 'init', 'max_reduce', 'min_reduce', 'my_pe', 'n_pes', 'new_array', 'ones', 'or_reduce', 'prod_reduce', 'put', 'quiet', 'reduce', 'sum_reduce', 'sync_all', 'test', 'wait_until', 'xor_reduce', 'zeros']

init()
