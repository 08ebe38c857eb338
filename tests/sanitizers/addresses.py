"""That the ranks of `make sanitize` really run sanitized code, whose faults end them."""

from pathlib import Path

import pytest
from harness import run_python

import ompi_py

PROGRAMS = Path(__file__).with_name("programs")


def test_every_module_has_both_sanitizers():
    modules = list(Path(ompi_py.__file__).parents[1].glob("o*_py/**/*.so"))
    assert modules
    for module in modules:
        code = module.read_bytes()
        assert b"__asan_report_load" in code and b"__ubsan_handle_type_mismatch_v1_abort" in code, module


def test_a_read_past_the_end_of_a_buffer_fails_the_test():
    with pytest.raises(AssertionError, match=r"(?s)AddressSanitizer: heap-buffer-overflow.*/ompi_py/"):
        run_python([PROGRAMS / "read_past_the_end.py"], 1)
