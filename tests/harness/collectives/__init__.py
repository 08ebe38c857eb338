"""Collective calls for tests. Importing a module of this folder starts MPI."""
