"""`ignore_sigterm.py FOLDER`: leaves its process id there, and hangs."""

import os
import signal
import sys
import time
from pathlib import Path

signal.signal(signal.SIGTERM, signal.SIG_IGN)
Path(sys.argv[1], str(os.getpid())).touch()
time.sleep(3600)
