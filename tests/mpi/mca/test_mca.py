"""Parameters without a job: spellings, ranges, precedence, suggestions and the choice of components."""

import os
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ompi_py import ParameterError, configure
from ompi_py.mca import settings as parameters
from ompi_py.mca.kinds import Number
from ompi_py.mca.selection import choose
from ompi_py.mca.settings import Settings
from ompi_py.mca.table import PARAMETERS

pytestmark = pytest.mark.unit

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
NUMBERS = [name for name, parameter in PARAMETERS.items() if isinstance(parameter.kind, Number)]


def from_environment(**values):
    return Settings({f"OMPI_PY_MCA_{name}": value for name, value in values.items()}, {})


@pytest.fixture
def environment(monkeypatch):
    """An empty environment, in a process that has configured and started nothing."""
    for name in [name for name in os.environ if name.upper().startswith("OMPI_PY_MCA_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(parameters, "_configured", {})
    monkeypatch.setattr(parameters, "_fixed", None)
    return monkeypatch


@pytest.mark.parametrize(
    ("name", "value", "spellings"),
    [
        ("timing", True, [True, 1, "1", "on", "ON", "True", "yes", "y", " enabled ", "'true'"]),
        ("timing", False, [False, 0, "0", "off", "FALSE", "No", "disabled"]),
        ("pml_eager_limit", 65536, [65536, 65536.0, "65_536", "65536B", "65536 bytes", "+65536", '"64k"']),
        ("pml_eager_limit", 65536, ["64k", "64K", "64kb", "64KB", "64Ki", "64KiB", "64 KiB", "0.0625M"]),
        ("pml_eager_limit", 103, ["0.1k", ".1k"]),
        ("memheap_size", 3 << 29, ["1.5G", "1.5 GiB", "1536m"]),
        ("memheap_size", 1 << 40, ["1T", "1tb"]),
        ("pml_free_list_max", -1, [-1, "-1"]),
        ("pml_free_list_inc", 2048, ["2k", "02048"]),
        ("pml_allocator", "malloc", ["malloc", "MALLOC", " malloc\n"]),
        ("btl_shm_single_copy", "always", ["always", "on", True, 1]),
        ("btl_shm_single_copy", "never", ["Never", "off", False, "0"]),
        ("btl", "self,mpi", ["self,mpi", "mpi,self", "MPI, self", "self mpi", "self,mpi,", ["mpi", "self"]]),
        ("btl", "self,mpi", ["^shm", "^ shm", "'^shm'", "self,mpi,self"]),
        ("trace", "", ["", "off", " None ", False, 0]),
        ("trace", "ompi-py-trace.json", ["on", "YES", True, 1]),
        ("trace", "Run 1/Trace.json", [" Run 1/Trace.json ", b"Run 1/Trace.json", Path("Run 1/Trace.json")]),
        ("trace", str(Path.home() / "t.json"), ["~/t.json"]),
        ("btl", "mpi", ["^self,shm", "^self,^shm", ("mpi",)]),
    ],
)
def test_ordinary_spellings(name, value, spellings):
    for spelling in spellings:
        parsed = PARAMETERS[name].kind.parse(spelling)
        assert (parsed, type(parsed)) == (value, type(value)), spelling


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("timing", "2", "expected on or off"),
        ("timing", "ture", "did you mean 'true'?"),
        ("pml_eager_limit", "lots", "a size such as"),
        ("pml_eager_limit", "k", "a size such as"),
        ("pml_eager_limit", "64x", "a size such as"),
        ("pml_eager_limit", "1,5k", "a size such as"),
        ("pml_eager_limit", "1.5", "a whole number"),
        ("pml_eager_limit", "-1", "8 B to 1 GiB"),
        ("btl_shm_cells", "2.5", "a whole number"),
        ("btl_shm_cells", "1kB", "a whole number"),
        ("pml_allocator", "maloc", "one of bucket, malloc; did you mean 'malloc'?"),
        ("pml_allocator", "on", "one of bucket, malloc"),
        ("trace", "a\0b", "the name of a file"),
        ("btl", "self,sm", "no component 'sm' among self, shm, mpi; did you mean 'shm'?"),
        ("btl", "self,^shm", "^ goes before the whole list"),
        ("btl", "^self,shm,mpi", "leaves no component"),
    ],
)
def test_a_bad_value_is_named_with_its_source_and_the_reason(name, text, complaint):
    with pytest.raises(ParameterError, match=re.escape(complaint)) as caught:
        from_environment(**{name: text})
    assert str(caught.value).startswith(f"environment OMPI_PY_MCA_{name}: bad value {text!r} for {name}: ")


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_default_can_be_given_back_as_it_is_shown(name):
    assert PARAMETERS[name].kind.parse(from_environment().shown(name)) == PARAMETERS[name].default


@pytest.mark.parametrize("name", NUMBERS)
def test_a_range_includes_its_ends_and_no_more(name):
    kind = PARAMETERS[name].kind
    for end, beyond in ((kind.lowest, kind.lowest - 1), (kind.highest, kind.highest + 1)):
        assert from_environment(**{name: str(end)}).number(name) == end
        with pytest.raises(ParameterError, match=re.escape(kind.describe())):
            from_environment(**{name: str(beyond)})


@seeded
@given(count=st.integers(0, 2**20), shift=st.integers(0, 42))
def test_any_size_can_be_given_back_as_it_is_shown(count, shift):
    kind = Number(0, 2**62, in_bytes=True)
    assert kind.parse(kind.show(count << shift)) == count << shift


@seeded
@given(name=st.sampled_from(list(PARAMETERS)), text=st.text("0123456789.-+_ kmib^,'shonf", max_size=6))
def test_any_text_is_refused_by_name_or_means_a_valid_value(name, text):
    try:
        resolved = from_environment(**{name: text})
    except ParameterError as error:
        assert name in str(error)
    else:
        assert PARAMETERS[name].kind.parse(resolved.shown(name)) == resolved[name].value


@pytest.mark.parametrize("name", [name for name in PARAMETERS if len(name) > 4])
def test_a_misspelt_name_suggests_the_right_one(name):
    with pytest.raises(ParameterError, match=f"there is no parameter .*; did you mean '{name}'"):
        from_environment(**{name[:2] + name[3:]: "1"})


def test_a_name_like_no_other_points_to_the_list():
    with pytest.raises(ParameterError, match="`ompi-py info` lists them all"):
        from_environment(zzz="1")


def test_variables_go_by_any_case_and_an_empty_one_is_unset():
    resolved = Settings({"ompi_py_mca_TIMING": "1", "OMPI_PY_MCA_btl": " ", "OMPI_MCA_btl": "tcp"}, {})
    assert resolved["timing"] == (True, "environment ompi_py_mca_TIMING")
    assert resolved["btl"] == ("self,shm,mpi", "default")


def test_two_variables_for_one_parameter_must_agree():
    assert from_environment(timing="1", TIMING="on").is_on("timing")
    with pytest.raises(ParameterError, match="OMPI_PY_MCA_TIMING and OMPI_PY_MCA_timing set timing diff"):
        from_environment(timing="1", TIMING="0")


def test_a_pools_cap_must_leave_room():
    assert from_environment(pml_free_list_max="2").number("pml_free_list_max") == 2  # below the default size
    assert from_environment(pml_free_list_max="9", pml_free_list_num="9").number("pml_free_list_num") == 9
    with pytest.raises(ParameterError, match="pml_free_list_num=10 is above pml_free_list_max=9"):
        from_environment(pml_free_list_max="9", pml_free_list_num="10")
    with pytest.raises(ParameterError, match="use -1 for no cap"):
        from_environment(pml_free_list_max="0")


def test_configure_beats_the_environment_which_beats_the_default(environment):
    assert parameters.current()["btl_shm_cells"] == (PARAMETERS["btl_shm_cells"].default, "default")
    environment.setenv("OMPI_PY_MCA_btl_shm_cells", "5")
    assert parameters.current()["btl_shm_cells"] == (5, "environment OMPI_PY_MCA_btl_shm_cells")
    configure(btl_shm_cells=6, timing=True)
    configure(**{"BTL-SHM-CELLS": "7"})
    assert parameters.current()["btl_shm_cells"] == (7, "configure()")
    assert parameters.current().is_on("timing")


@pytest.mark.parametrize("mistake", [{"preconect": True}, {"preconnect": "perhaps"}, {"btl_shm_cells": None}])
def test_a_refused_configure_changes_nothing(environment, mistake):
    with pytest.raises(ParameterError, match=r"^configure\(\): "):
        configure(timing=True, **mistake)
    assert parameters.current() == from_environment()


def test_values_are_fixed_by_the_start(environment):
    parameters.fix(parameters.current())
    environment.setenv("OMPI_PY_MCA_timing", "1")
    configure(timing="off")  # No change, so no harm.
    with pytest.raises(ParameterError, match="timing cannot change once the engine has started"):
        configure(timing="on")
    assert not parameters.current().is_on("timing")


@pytest.mark.parametrize(
    ("allowed", "accepting", "chosen"),
    [
        ("", "memfd posix sysv", "memfd"),
        ("", "posix sysv", "posix"),
        ("sysv,posix", "memfd posix sysv", "posix"),
        ("^memfd", "memfd sysv", "sysv"),
    ],
)
def test_the_highest_priority_that_is_allowed_and_accepts_wins(allowed, accepting, chosen):
    resolved = from_environment(segment=allowed)
    accepts = {name: name in accepting for name in ("sysv", "posix", "memfd")}
    assert choose(resolved, "segment", accepts, "for this") == chosen


def test_no_component_left_is_an_error_that_names_the_setting():
    resolved = from_environment(spml="^am")
    complaint = re.escape("spml=shm (environment OMPI_PY_MCA_spml) leaves no component for this")
    with pytest.raises(ParameterError, match=complaint):
        choose(resolved, "spml", {"shm": False, "am": True}, "for this")


@pytest.mark.parametrize("spelling", ["csum,ob1", "ob1,csum", "OB1 CSUM", "'ob1, csum'", "csum,", "^ob1"])
def test_any_list_that_names_csum_chooses_it(spelling):
    assert from_environment(pml=spelling).components("pml") == ["csum"]
    with pytest.raises(ParameterError, match="contradicts pml=csum"):
        from_environment(pml=spelling, coll="native")


def test_csum_may_be_named_in_a_sequence(environment):
    configure(pml=["ob1", "csum"])
    assert parameters.current().components("pml") == ["csum"]


@pytest.mark.parametrize("spelling", ["", "all", "ob1", "^csum"])
def test_csum_is_not_chosen_unless_named_or_left_alone(spelling):
    assert from_environment(pml=spelling).components("pml")[0] == "ob1"
