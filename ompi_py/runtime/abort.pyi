from typing import NoReturn

TIME_LIMIT_SECONDS: float

def abort_now(call: str, status: int) -> NoReturn: ...
