from typing import NoReturn

PATIENCE_SECONDS: float

def abort_now(call: str, status: int) -> NoReturn: ...
