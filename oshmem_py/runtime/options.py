"""The options that a program can set before OpenSHMEM starts."""

from __future__ import annotations

from typing import Any


class Rc:
    """Options that the first import of `shmem` reads. Set them by assignment, or by calling with keywords.

    A variable such as SHMEM4PY_RC_INITIALIZE overrides the option of the same name.
    """

    __module__ = "oshmem_py"

    initialize: bool = True
    """Whether the import starts OpenSHMEM. If not, call `init` or `init_thread`."""
    threads: bool = False
    """Whether it does so through `init_thread`."""
    thread_level: str = "multiple"
    """The level that it then asks for: "multiple", "serialized", "funneled" or "single"."""
    finalize: bool | None = None
    """Becomes True if the import did the starting. Whatever it says, a program need not finalize."""

    def __init__(self, **kwargs: Any) -> None:
        self(**kwargs)

    def __call__(self, **kwargs: Any) -> None:
        for name in kwargs:
            if name not in Rc.__annotations__:
                raise TypeError(f"rc has no option {name!r}; it has {', '.join(Rc.__annotations__)}")
        vars(self).update(kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        self(**{name: value})

    def __repr__(self) -> str:
        return f"<{type(self).__module__}.rc>"


rc = Rc()
