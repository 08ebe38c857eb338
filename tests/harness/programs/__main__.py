import sys

from harness.programs.writer import write_program

print(write_program(*map(int, sys.argv[1:])))
