from collections.abc import Sequence

MOST_IN_A_SEGMENT: int

def list_schedule(
    operation: str, size: int, rank: int, node_of: Sequence[int], root: int = 0
) -> list[tuple[str, int, int]]: ...
