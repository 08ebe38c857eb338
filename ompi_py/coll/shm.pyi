from collections.abc import Sequence
from typing import final

from ..pml.assembly import Pml
from .coll import Collectives

DESK_SIZE: int

@final
class SharedCollectives(Collectives):
    def __init__(
        self, pml: Pml, rank: int, world_ranks: Sequence[int], desks: Sequence[int], memory: object
    ) -> None: ...
