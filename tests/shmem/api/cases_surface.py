"""Every public name of `oshmem_py.shmem`, and its parameters, which programs may pass by keyword."""

import enum
import inspect
import re

from harness import CHECKOUT, Layout

import oshmem_py
from oshmem_py import shmem

LAYOUTS = [Layout(1)]

ALLOCATION = "*, align=None, hints=None"
FUNCTIONS = {
    "": "init finalize query_initialized query_thread info_get_version info_get_name my_pe n_pes "
    "barrier_all sync_all new_signal new_lock",
    "requested=THREAD.MULTIPLE": "init_thread",
    "status=0": "global_exit",
    "level=1": "pcontrol",
    "pe": "pe_accessible",
    "addr, pe": "addr_accessible",
    "target, pe, team=None": "ptr",
    "count, size=1, align=None, hints=None, clear=True": "alloc",
    "mem, count, size=1": "realloc",
    "mem, shape=None, dtype=None, order='C'": "fromalloc",
    f"shape, dtype=float, order='C', {ALLOCATION}, clear=True": "new_array",
    f"shape, dtype=float, order='C', {ALLOCATION}": "empty zeros ones",
    f"shape, fill_value, dtype=None, order='C', {ALLOCATION}": "full",
    "obj, dtype=None, *, order='K', align=None, hints=None": "array",
    "mem": "free",
    "a, pe, ctx=None": "remote",
    "target, indices, values, pes, ctx=None": "put_at atomic_add_at atomic_fetch_add_at atomic_min_at "
    "atomic_max_at",
    "target, indices, conds, values, pes, ctx=None": "atomic_compare_swap_at",
    "source, indices, pes, ctx=None": "get_at",
    "items, pes, team=None": "exchange",
    "value, op=OP.SUM, team=None": "allreduce",
    f"a, dtype=None, order='K', shape=None, {ALLOCATION}": "empty_like zeros_like ones_like",
    f"a, fill_value, dtype=None, order='K', shape=None, {ALLOCATION}": "full_like",
    "a": "del_array",
    "ctx=None": "fence quiet",
    "pes, ctx=None": "pe_quiet",
    "target, source, pe, size=None, ctx=None": "put get put_nbi get_nbi",
    "target, source, pe, tst=1, sst=1, size=None, ctx=None": "iput iget",
    "target, source, pe, tst, sst, bsize, nblocks=None, ctx=None": "ibput ibget",
    "target, source, pe, signal, value, sigop, size=None, ctx=None": "put_signal put_signal_nbi",
    "target, value, pe, ctx=None": "p atomic_set atomic_add atomic_and atomic_or atomic_xor atomic_swap "
    "atomic_fetch_add atomic_fetch_and atomic_fetch_or atomic_fetch_xor",
    "target, pe, ctx=None": "atomic_inc atomic_fetch_inc",
    "source, pe, ctx=None": "g atomic_fetch",
    "target, cond, value, pe, ctx=None": "atomic_compare_swap",
    "fetch, source, pe, ctx=None": "atomic_fetch_nbi",
    "fetch, target, value, pe, ctx=None": "atomic_swap_nbi atomic_fetch_add_nbi atomic_fetch_and_nbi "
    "atomic_fetch_or_nbi atomic_fetch_xor_nbi",
    "fetch, target, pe, ctx=None": "atomic_fetch_inc_nbi",
    "fetch, target, cond, value, pe, ctx=None": "atomic_compare_swap_nbi",
    "target, value, op, pe, ctx=None": "atomic_op atomic_fetch_op",
    "fetch, target, value, op, pe, ctx=None": "atomic_fetch_op_nbi",
    "signal": "del_signal signal_fetch",
    "signal, cmp, value": "signal_wait_until",
    "signal, value, pe, ctx=None": "signal_add signal_set",
    "team=None": "barrier sync",
    "target, source, root, size=None, team=None": "broadcast",
    "target, source, size=None, team=None": "collect fcollect alltoall and_reduce or_reduce xor_reduce "
    "max_reduce min_reduce sum_reduce prod_reduce sum_inscan sum_exscan",
    "target, source, tst=1, sst=1, size=None, team=None": "alltoalls",
    "target, source, op=OP.SUM, size=None, team=None": "reduce",
    "ivar, cmp, value": "wait_until test",
    "ivars, cmp, value, status=None": "wait_until_all wait_until_any wait_until_some "
    "test_all test_any test_some",
    "ivars, cmp, values, status=None": "wait_until_all_vector wait_until_any_vector wait_until_some_vector "
    "test_all_vector test_any_vector test_some_vector",
    "lock": "del_lock set_lock clear_lock test_lock",
}
# The constructor's parameters, then each method's.
CLASSES = {
    "Team": (
        "team=None",
        {
            "": "barrier destroy get_config my_pe n_pes sync",
            "color, key=0": "split",
            "start=0, stride=1, size=None, config=None, **kwargs": "split_strided",
            "xrange, xaxis_config=None, yaxis_config=None": "split_2d",
            "pe=None, team=None": "translate_pe",
            "options=0": "create_ctx",
            "target, pe": "ptr",
        },
    ),
    "Ctx": (
        "ctx=None",
        {
            "": "destroy get_team fence quiet session_stop",
            "options=0, team=None": "create",
            "pes": "pe_quiet",
            "options=0, config=None, **kwargs": "session_start",
        },
    ),
    "Lock": ("", {"": "destroy release", "blocking=True": "acquire"}),
}
ENUMS = {
    "THREAD": (enum.IntEnum, "SINGLE FUNNELED SERIALIZED MULTIPLE"),
    "CTX": (enum.IntFlag, "PRIVATE SERIALIZED NOSTORE"),
    "MALLOC": (enum.IntFlag, "ATOMICS_REMOTE SIGNAL_REMOTE"),
    "SESSION": (enum.IntFlag, "BATCH"),
    "SIGNAL": (enum.IntEnum, "SET ADD"),
    "CMP": (enum.IntEnum, "EQ NE GT LE LT GE"),
    "AMO": (str, "SET INC ADD AND OR XOR"),
    "OP": (str, "AND OR XOR MAX MIN SUM PROD"),
}
CONSTANTS = {
    "int": "MAJOR_VERSION MINOR_VERSION MAX_NAME_LEN",
    "str": "VENDOR_STRING",
    "Team": "TEAM_WORLD TEAM_SHARED TEAM_INVALID",
    "Ctx": "CTX_DEFAULT CTX_INVALID",
}


def by_name(table):
    return {name: key for key, names in table.items() for name in names.split()}


def parameters_of(function):
    parameters = inspect.signature(function).parameters.values()
    return [(each.name, each.kind, each.default) for each in parameters if each.name != "self"]


def assert_takes(function, parameters):
    assert parameters_of(function) == parameters_of(eval(f"lambda {parameters}: None", dict(vars(shmem))))
    assert function.__doc__


def test_these_names_are_public_and_no_others():
    aliases = [f"{name}_{member}" for name, (_, members) in ENUMS.items() for member in members.split()]
    names = sorted([*by_name(FUNCTIONS), *CLASSES, *ENUMS, *aliases, *by_name(CONSTANTS)])
    assert sorted(shmem.__all__) == names
    assert sorted(name for name in vars(shmem) if not name.startswith("_")) == names
    assert all(getattr(oshmem_py, name) for name in ("rc", "Rc", "__version__", "__author__", "__credits__"))


def test_functions():
    for name, parameters in by_name(FUNCTIONS).items():
        assert_takes(getattr(shmem, name), parameters)


def test_classes():
    for name, (parameters, methods) in CLASSES.items():
        kind = getattr(shmem, name)
        assert type(eval(f"{name}({parameters})", dict(vars(shmem)))) is kind
        assert kind.__doc__
        for method, parameters in by_name(methods).items():
            assert_takes(getattr(kind, method), parameters)
        public = {attribute for attribute in dir(kind) if not attribute.startswith("_")}
        assert public - set(by_name(methods)) == ({"comm"} if name == "Team" else set())
        assert hasattr(kind, "__enter__") and hasattr(kind, "__exit__")


def test_enums():
    for name, (base, members) in ENUMS.items():
        kind = getattr(shmem, name)
        assert issubclass(kind, base)
        assert sorted(member.name for member in kind) == sorted(members.split())
        for member in kind:
            assert getattr(shmem, f"{name}_{member.name}") is member
            if base is str:
                word = member.name.lower()
                assert (member, hash(member), f"{member}", str(member)) == (word, hash(word), word, word)
    assert [level.name for level in sorted(shmem.THREAD)] == ENUMS["THREAD"][1].split()


def test_constants():
    for name, kind in by_name(CONSTANTS).items():
        assert type(getattr(shmem, name)).__name__ == kind
    assert shmem.info_get_version() == (shmem.MAJOR_VERSION, shmem.MINOR_VERSION) == (1, 6)
    assert len(shmem.info_get_name()) < shmem.MAX_NAME_LEN
    # Programs take these for signs of missing features.
    assert not any(word in shmem.VENDOR_STRING for word in ("open-mpi", "OSHMPI", "osss-ucx"))
    assert shmem.pcontrol(2) is None


def test_the_reference_page_has_every_name():
    page = (CHECKOUT / "docs" / "reference" / "openshmem.md").read_text()
    methods = [f"{name}.{method}" for name, (_, methods) in CLASSES.items() for method in by_name(methods)]
    for name in (*by_name(FUNCTIONS), *CLASSES, *methods, *ENUMS, *by_name(CONSTANTS)):
        assert re.search(rf"`{name}[`(]", page), name
