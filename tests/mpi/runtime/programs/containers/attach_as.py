"""`attach_as.py COMPONENT LOCATOR USER`: attaches a segment as that user."""

import os
import sys

from ompi_py.channel.backing import BACKINGS

try:
    os.setuid(int(sys.argv[3]))
except OSError:
    sys.exit("no other user")
BACKINGS[sys.argv[1]].attach(sys.argv[2], 4096)
