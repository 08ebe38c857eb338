from collections.abc import Sequence
from typing import final

from ..pml.create import Pml
from .coll import Collectives
from .p2p import MessageCollectives

@final
class Hierarchy(MessageCollectives):
    def __init__(
        self,
        pml: Pml,
        rank: int,
        world_ranks: Sequence[int],
        context: int,
        nodes: Sequence[Sequence[int]],
        local: Collectives,
        leaders: Collectives,
    ) -> None: ...
