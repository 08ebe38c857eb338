"""What spawn_a_child.py starts, with no runner."""

from mpi4py import MPI

parent = MPI.Comm.Get_parent()
parent.send(parent.recv() + 1, 0)
merged = parent.Merge(True)
merged.send(merged.allreduce(1), 0)
merged.Free()
parent.Disconnect()
