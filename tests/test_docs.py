"""The manual's samples run, and its table of parameters is the program's."""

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


def test_the_table_of_parameters_is_current():
    tool = runpy.run_path(str(ROOT / "tools" / "parameter_reference.py"))
    assert tool["PAGE"].read_text() == tool["updated_page"](), "run tools/parameter_reference.py"
