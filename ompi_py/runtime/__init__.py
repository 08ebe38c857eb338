"""Start-up in order, the map of nodes, the helper thread, shutdown, and the wording of failures."""

import importlib.util

from .uncaught import watch

watch()  # Before anything that may fail to load on one rank alone.

if importlib.util.find_spec("ompi_py.system.libmpi") is None:
    raise ImportError(
        f"ompi_py was found in its source folder, {__path__[0].removesuffix('/runtime')}, where nothing is "
        "compiled. Install it, and start Python from another folder or with a script's path."
    )
