"""The manual's table of communicator methods is complete and true."""

import json
import re
from pathlib import Path

from harness import CHECKOUT, run_python

PROGRAMS = Path(__file__).with_name("programs")
PAGE = CHECKOUT / "docs" / "reference" / "methods.md"


def test_the_table_says_who_serves_every_method():
    table = PAGE.read_text().partition("| Kind | Served by | Methods |")[2].partition("\n\n")[0]
    rows = re.findall(r"^\| [^|]+ \| (ours|native[^|]*) \| (`.*`) \|$", table, re.MULTILINE)
    documented = [(name, server) for server, names in rows for name in re.findall(r"`(\w+)`", names)]
    result = run_python([PROGRAMS / "observe_methods.py"], 1, mca={"pml": "ob1"}).check()
    assert sorted(documented) == sorted({tuple(pair) for pair in json.loads(result.stdout[0])})
