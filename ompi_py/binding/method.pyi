from collections.abc import Callable
from typing import Any, final

from ..instrument.wrapper import MethodWrapper

@final
class Method(MethodWrapper):
    on_communicator: Callable[..., Any] | None
    on_stand_in: Callable[..., Any] | None
    around: Callable[..., Any] | None
    stand_in: type | None
    before_native: Callable[[Any], None] | None
    is_ours_for_stand_ins: bool
    def __init__(self, mpi_class: type, name: str) -> None: ...
    def count_calls(self) -> None: ...

def wrap(mpi_class: type, name: str) -> Method: ...
