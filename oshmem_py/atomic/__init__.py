"""Atomic memory operations on mapped words. spml applies those of other nodes with these too."""
