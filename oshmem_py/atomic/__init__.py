"""Atomic memory operations, chosen per peer. Either way a processor of the owner's node applies them."""
