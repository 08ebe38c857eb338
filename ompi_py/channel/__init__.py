"""Shared segments, packet queues, the table of virtual connections (VCs), and waiting."""
