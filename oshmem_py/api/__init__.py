"""The public calls and their argument checks, a module per chapter of the standard."""
