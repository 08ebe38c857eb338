from collections.abc import Callable

reductions_without_kernel: dict[str, Callable[..., object]]
