"""Translating makes every kind of entry take the binding lock, or else the C is refused without the GIL."""

import re
import subprocess
import sys

import pytest
from harness import CHECKOUT

SAMPLE = """
ctypedef int (*Callback)() except -1

cdef int only_called() except -1:
    return 0

cdef int pointed_to() except -1:
    return only_called()

cdef void without_gil() noexcept nogil:
    with gil:
        print()

cdef void taking_gil() noexcept with gil:
    print()

cdef Callback callback = pointed_to
cdef void* address = <void*>without_gil

def function():
    taking_gil()
    return lambda: (each for each in ())

cpdef hybrid():
    pass

cdef class Class:
    cdef public object field

    def __dealloc__(self):
        pass

    def __getbuffer__(self, Py_buffer* view, int flags):
        pass
"""


def translate(folder, source):
    (folder / "sample.pyx").write_text(source)
    command = [sys.executable, "-B", CHECKOUT / "tools" / "translate.py", "d", "-3", "sample.pyx", "sample.c"]
    subprocess.run(command, cwd=folder, check=True, timeout=120)
    return (folder / "sample.c").read_text()


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    return translate(tmp_path_factory.mktemp("locking"), SAMPLE)


def test_entries_take_it_and_nothing_else_does(code):
    locked = " ".join(re.findall(r"(\w+)\([^;{}]*\{ WITH_BINDING_LOCK;", code))
    entries = "exec_sample pointed_to function lambda generator hybrid __dealloc__ __getbuffer__"
    assert [name for name in f"{entries} __get__ __set__ __del__".split() if name not in locked] == []
    assert not re.search("only_called|without_gil", locked)
    assert '#error "tools/locking.py' not in code


def test_taking_the_gil_takes_it(code):
    for function in "without_gil", "taking_gil":
        body = re.search(rf"\nstatic void \w+{function}\(void\) {{.*?\n}}", code, re.DOTALL)[0]
        assert "ENSURE_WITH_BINDING_LOCK" in body and "RELEASE_WITH_BINDING_LOCK" in body
        assert "__Pyx_PyGILState_" not in body


def test_a_pointer_to_a_function_of_another_module_is_refused(tmp_path):
    (tmp_path / "other.pxd").write_text("cdef int elsewhere() except -1\n")
    code = translate(tmp_path, "from other cimport elsewhere\ncdef void* address = <void*>elsewhere\n")
    assert re.search(r'#ifdef Py_GIL_DISABLED\n#error "[^\n]*elsewhere"', code)
