"""pml csum: ob1 with a CRC32C on every frame, and repair."""
