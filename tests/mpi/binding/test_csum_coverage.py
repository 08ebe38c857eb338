"""Under pml csum, what no checksum covers warns once per kind and is counted. Nothing else is."""

import json
import re
from pathlib import Path

import pytest
from harness import run_python

PROGRAMS = Path(__file__).with_name("programs")
KINDS = {
    "what MPI carries on intercommunicators": ["Intercomm.Allgather"],
    "communicators that stay native": ["Intracomm.Create_from_group"],
    "windows": ["Win.Put"],
    "files": ["File.Write_at"],
    "device buffers": ["device buffer"],
    "partitioned messages": ["Psend_init", "Precv_init"],
}


@pytest.mark.parametrize("pml", ["csum", "ob1"])
def test_each_kind_warns_once_at_the_programs_line_and_each_call_is_counted(pml):
    kinds = KINDS if pml == "csum" else {}
    for printed in run_python([PROGRAMS / "unchecked_calls.py"], mca={"pml": pml}).check().stdout:
        said, counts = json.loads(printed)
        assert [re.search("does not cover (.*?)[.]", text)[1] for *_, text in said] == list(kinds)
        assert all(entry[:2] == ["RuntimeWarning", True] for entry in said)
        assert counts == {name: 2 for names in kinds.values() for name in names}


def test_openshmem_keeps_its_collectives_from_mpi_though_that_is_the_only_other_choice():
    mca = {"pml": "csum", "scoll": "^basic", "ranks_per_node": 2}
    result = run_python([PROGRAMS / "team_across_nodes.py"], 3, mca=mca)
    assert result.check().stdout == ["4 True\n", "", "4 True\n"]
