"""Why a rank waits, whether the wait can end, and what the rank has done so far."""
