from collections.abc import Callable

METHODS: tuple[Callable[..., object], ...]
