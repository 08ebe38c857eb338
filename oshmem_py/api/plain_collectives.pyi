from typing import Any

from numpy.typing import ArrayLike, NDArray

from ..args.constants import OP
from .teams import Team

def allreduce(value: ArrayLike, op: OP | str = ..., team: Team | None = None) -> Any: ...
def exchange(items: ArrayLike, pes: ArrayLike, team: Team | None = None) -> NDArray[Any]: ...
