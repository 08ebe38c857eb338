"""Starts the engine, and loads frame_probe from the folder that the first argument names."""

import importlib
import sys

import harness.started  # noqa: F401

from ompi_py.runtime.startup import running

sys.path.append(sys.argv[1])
frame_probe = importlib.import_module("frame_probe")
pml = running().pml
