"""The symmetric heap: its segments, their memory keys, and the allocator."""
