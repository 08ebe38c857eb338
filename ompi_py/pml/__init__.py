"""Point-to-point messaging layer (pml): matching, the eager and rendezvous protocols, and waiting."""
