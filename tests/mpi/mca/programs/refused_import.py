"""`refused_import.py MODULE`: prints the ParameterError that importing it raises."""

import importlib
import json
import sys

import ompi_py

try:
    importlib.import_module(sys.argv[1])
except ompi_py.ParameterError as error:
    print(json.dumps(str(error)))
