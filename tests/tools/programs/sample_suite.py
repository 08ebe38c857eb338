"""Stands in for a file of a peer's tests, with one test for each outcome."""

import time
import unittest

from mpi4py import MPI

import ompi_py

world = MPI.COMM_WORLD
IS_OURS = bool(ompi_py.stats()["engine"])


class Sample(unittest.TestCase):
    def test_a_fails_on_one_of_our_ranks(self):
        with self.subTest():
            self.assertFalse(IS_OURS and world.rank == 1, "the second rank objects")

    def test_b_fails_everywhere(self):
        self.fail()

    def test_c_is_excluded(self):
        self.assertFalse(IS_OURS)

    def test_d_is_skipped_by_us(self):
        if IS_OURS:
            self.skipTest("a missing feature")

    @unittest.skip("by all")
    def test_e_is_skipped_everywhere(self):
        self.fail()

    def test_f_hangs_on_us(self):
        if IS_OURS and world.rank:
            open("hanging", "w").close()
            time.sleep(3600)

    def test_g_sends(self):
        world.Sendrecv(b"x", 1 - world.rank, recvbuf=bytearray(1))

    def test_h_leaves_a_call_to_mpi(self):
        MPI.COMM_SELF.Create_intercomm(0, MPI.COMM_WORLD, 1 - MPI.COMM_WORLD.rank).Free()
