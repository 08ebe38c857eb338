from typing import final

@final
class Request:
    def __bool__(self) -> bool: ...

@final
class NativeForm: ...

def with_handle(item: object) -> object: ...
