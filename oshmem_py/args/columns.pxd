cimport numpy as cnp

from oshmem_py.runtime.world cimport World


cdef cnp.ndarray as_array(World world, str call, str role, object given)
cdef cnp.ndarray integers(World world, str call, str role, object given)
cdef cnp.ndarray values_like(World world, str call, str role, object given, object target)
cdef tuple broadcast(World world, str call, tuple roles, list columns)
