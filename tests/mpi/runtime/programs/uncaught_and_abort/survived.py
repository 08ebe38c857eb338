"""`survived.py PACKAGE`: raises in a child, in a thread and in a console."""

import code
import os
import sys
import threading

from start import meet

sys.stdout.flush()
if os.fork() == 0:
    raise KeyError("in a child")
assert os.waitstatus_to_exitcode(os.wait()[1]) == 1
thread = threading.Thread(target=lambda: {}["in a thread"])
thread.start()
thread.join()
code.InteractiveInterpreter().runsource("{}['in a console']")
meet()
