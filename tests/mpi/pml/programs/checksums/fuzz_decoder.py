"""`fuzz_decoder.py PROBE_FOLDER`: feeds the engine bad frames, and prints what became of them."""

import json
import os

from harness import frame_fuzzing
from harness.started import world
from probed import frame_probe, pml

from oshmem_py import shmem  # noqa: F401

frames = int(os.environ.get("OMPI_PY_TEST_FRAMES", 40000))
print(json.dumps(frame_fuzzing.run(pml, frame_probe, world, frames)))
os._exit(0)  # The engine's counts make no sense any more, so it could not quiesce.
