"""`spoil_a_cell.py EXAMPLES`: runs the demo against a serial result with one wrong cell."""

import runpy
import sys

sys.path.insert(0, sys.argv[1])
import heat

spoilt = heat.solve()
spoilt[-2, 5] += 1e-9
heat.solve = lambda: spoilt
runpy.run_module("demo", run_name="__main__")
