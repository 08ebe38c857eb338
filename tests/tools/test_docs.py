"""The manual's samples run, and its tables of parameters and methods are the program's."""

import re
import runpy

import pytest
from harness import CHECKOUT, run_script

SAMPLES = {
    f"{page.name}-{number}": sample
    for page in (CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md")))
    for number, sample in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_runs(name):
    run_script(SAMPLES[name], 3, mca={"ranks_per_node": 2, "pml": "ob1"}).check()


@pytest.mark.unshared
@pytest.mark.parametrize("name", ["parameter_reference.py", "method_reference.py", "collective_costs.py"])
def test_a_generated_table_is_current(name):
    tool = runpy.run_path(str(CHECKOUT / "tools" / name))
    assert tool["PAGE"].read_text() == tool["updated_page"](), f"run tools/{name}"
