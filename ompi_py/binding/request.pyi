from typing import final

@final
class Request:
    def __bool__(self) -> bool: ...
