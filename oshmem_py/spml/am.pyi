from typing import final

from ompi_py.pml.create import Pml

from ..memheap.blocks import Region

@final
class ActiveMessages:
    def __new__(cls, pml: Pml, context: int) -> ActiveMessages: ...
    def expose(self, region: Region) -> None: ...
    def close(self) -> None: ...
