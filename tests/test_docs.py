"""The manual's samples run, and its tables of parameters and methods are the program's."""

import re
import runpy
from pathlib import Path

import pytest
from harness import run_script

ROOT = Path(__file__).resolve().parents[1]
SAMPLES = {
    f"{page.name}-{number}": sample
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    for number, sample in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_runs(name):
    run_script(SAMPLES[name], 3, mca={"ranks_per_node": 2, "pml": "ob1"}).check()


@pytest.mark.unshared
@pytest.mark.parametrize("name", ["parameter_reference.py", "method_reference.py"])
def test_a_generated_table_is_current(name):
    tool = runpy.run_path(str(ROOT / "tools" / name))
    assert tool["PAGE"].read_text() == tool["updated_page"](), f"run tools/{name}"
