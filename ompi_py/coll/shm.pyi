from collections.abc import Sequence
from typing import final

from ..pml.create import Pml
from .coll import Collectives

RANK_AREA_SIZE: int

@final
class SharedCollectives(Collectives):
    def __init__(
        self, pml: Pml, rank: int, world_ranks: Sequence[int], areas: Sequence[int], memory: object
    ) -> None: ...
