from typing import final

from ompi_py.coll.coll import Collectives
from ompi_py.pml.assembly import Pml

from ..spml.am import ActiveMessages

@final
class World:
    def __new__(
        cls, pml: Pml, messages: ActiveMessages, collectives: Collectives, copies: bool, applies: bool
    ) -> World: ...
    @property
    def my_pe(self) -> int: ...
    @property
    def n_pes(self) -> int: ...
    def maxima(self, call: str, *numbers: int) -> list[int]: ...

def running_world(call: str) -> World: ...
def set_current(world: World | None) -> None: ...
