"""The symmetric heap: its segments, their memory keys, and the blocks placed in them."""
