"""`uncaught.py PACKAGE OBSTACLE`: rank 0 raises, with a thread or an exit handler that never ends."""

import atexit
import sys
import threading
import time

from start import keep_the_others_busy, log

keep_the_others_busy()
if sys.argv[2] == "thread":
    threading.Thread(target=time.sleep, args=[1000]).start()
else:
    atexit.register(threading.Event().wait)
log.write("last words")
raise KeyError("lost")
