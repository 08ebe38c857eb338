"""`alone.py PACKAGE`: raises, with a slow exit handler."""

import atexit
import time

import start  # noqa: F401

atexit.register(lambda: (time.sleep(0.1), print("exit handler")))
raise KeyError("lost")
