from collections.abc import Sequence
from typing import final

from ..pml.assembly import Pml
from .coll import Collectives

@final
class MessageCollectives(Collectives):
    def __init__(self, pml: Pml, rank: int, world_ranks: Sequence[int], context: int) -> None: ...
