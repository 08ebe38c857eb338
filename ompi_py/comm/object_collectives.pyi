from collections.abc import Callable

METHODS: tuple[Callable[..., object], ...]
REDUCES_BY_TREE: bool
