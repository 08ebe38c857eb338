from typing import final

from ..runtime.world import World

@final
class Choice: ...

def refuse_words(world: World, call: str, role: str, handle: object, kind: type) -> int: ...
