from collections.abc import Sequence

from ..pml.create import Pml
from .coll import Collectives

class MessageCollectives(Collectives):
    def __init__(self, pml: Pml, rank: int, world_ranks: Sequence[int], context: int) -> None: ...
