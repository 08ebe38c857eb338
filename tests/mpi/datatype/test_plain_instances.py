"""The shortcut takes functions, and classes that leave pickling to pickle. No code of the program's runs."""

import abc
import copyreg
import dataclasses
import functools
import pickle
import random
import subprocess
import sys
import types

import numpy as np
import pytest

from ompi_py.datatype import plain_dumps, plain_loads

pytestmark = pytest.mark.unit

DECLINED = object()
SOURCE = """
ran = []

def note(*_):
    ran.append(1)

def function():
    pass

class Plain:
    class Nested:
        pass

class Child(Plain):
    def __init__(self):
        note()

    def __setattr__(self, name, value):
        note()

    def __getitem__(self, key):
        note()

class Key:
    def __hash__(self):
        note()
        return 1

@dataclasses.dataclass(frozen=True)
class Frozen:
    rate: float
"""
HOOKS = {
    "__reduce_ex__": lambda self, _: (int, ()),
    "__reduce__": lambda self: (int, ()),
    "__getstate__": lambda self: {},
    "__setstate__": lambda self, state: None,
    "__getnewargs__": lambda self: (),
    "__getnewargs_ex__": lambda self: ((), {}),
    "__new__": lambda cls: object.__new__(cls),
    "__del__": lambda self: None,
    "__getattr__": lambda self, name: object.__getattribute__(self, name),
    "__getattribute__": lambda self, name: object.__getattribute__(self, name),
    "__class__": property(type),
    "__dict__": property(lambda self: {}),
    "__slotnames__": ["x"],
    "__slots__": ("x", "__dict__", "__weakref__"),
}


@pytest.fixture
def program(monkeypatch):
    module = types.ModuleType("program")
    monkeypatch.setitem(sys.modules, "program", module)
    module.dataclasses = dataclasses
    exec(SOURCE, vars(module))
    return module


def instance(cls, **attributes):
    made = object.__new__(cls)
    vars(made).update(attributes)
    return made


def define(program, bases=(), metaclass=type, **members):
    program.Special = metaclass("Special", bases, {"__module__": "program", **members})
    return program.Special


def same(left, right):
    return pickle.dumps(left, 5) == pickle.dumps(right, 5)


def is_declined_both_ways(obj):
    return plain_dumps.dumps(obj) is None and plain_loads.loads(pickle.dumps(obj, 5), DECLINED) is DECLINED


def random_object(draw, program, made, depth):
    choice = draw.random()
    if choice < 0.15 and made:
        return draw.choice(made)
    if choice < 0.5 or depth == 0:
        names = ["program", "function", "Plain", "x"]
        return draw.choice([program.function, program.Plain, program.Child, random.seed, 1.5, None, *names])
    if choice < 0.7:
        return [random_object(draw, program, made, depth - 1) for _ in range(draw.randrange(4))]
    obj = instance(draw.choice([program.Plain, program.Child, program.Frozen]))
    made += [obj, vars(obj)]
    for name in draw.sample(["x", "rate", "Plain", "_private"], draw.randrange(4)):
        vars(obj)[name] = random_object(draw, program, made, depth - 1)
    return obj


def test_random_instances_give_pickles_bytes_and_come_back(program):
    draw, taken = random.Random(0), 0
    for _ in range(5000):
        obj = random_object(draw, program, [], draw.randrange(4))
        data = plain_dumps.dumps(obj)
        wanted = pickle.dumps(obj, 5)
        loaded = plain_loads.loads(wanted, DECLINED)
        assert data in (None, wanted)
        assert data is None if loaded is DECLINED else same(loaded, pickle.loads(wanted))
        taken += data is not None and pickle.BUILD in data
    assert taken > 500
    assert not program.ran


def test_a_pools_task_takes_the_shortcut_both_ways(program):
    task = instance(program.Plain, f=program.function, args=[], kwargs={}), np.arange(3.0)
    wrapper, point = plain_loads.loads(plain_dumps.dumps(task), DECLINED)
    assert type(wrapper) is program.Plain
    assert vars(wrapper) == {"f": program.function, "args": [], "kwargs": {}}
    assert point.tolist() == [0, 1, 2]


@pytest.mark.parametrize("hook", HOOKS)
@pytest.mark.parametrize("is_inherited", [False, True])
def test_a_class_with_a_say_in_its_pickles_is_left_to_pickle(program, hook, is_inherited):
    data = pickle.dumps(instance(define(program), y=1), 5)
    assert plain_loads.loads(data, DECLINED) is not DECLINED
    cls = define(program, **{hook: HOOKS[hook]})
    if is_inherited and hook != "__slotnames__":  # pickle does not look for that in a base.
        cls = define(program, (cls,))

    assert plain_dumps.dumps(object.__new__(cls)) is None
    assert plain_loads.loads(data, DECLINED) is DECLINED


def test_a_hook_counts_from_the_moment_that_it_is_added(program):
    obj = instance(program.Child, x=1)
    assert plain_dumps.dumps(obj) is not None
    program.Plain.__getstate__ = lambda self: {"x": 2}
    assert is_declined_both_ways(obj)


def test_a_hook_on_the_instance_is_left_to_pickle(program):
    assert plain_dumps.dumps(instance(program.Plain, __reduce_ex__=program.function)) is None


def test_other_kinds_of_class_are_left_to_pickle(program):
    assert is_declined_both_ways(program.Plain.Nested())
    assert is_declined_both_ways(define(program, metaclass=abc.ABCMeta)())
    for base in (dict, list, Exception, types.SimpleNamespace):
        assert is_declined_both_ways(define(program, (base,))())
    assert is_declined_both_ways(functools.partial(program.function))
    assert is_declined_both_ways(int)


def test_what_copyreg_knows_is_left_to_pickle(program, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(copyreg.dispatch_table, program.Plain, lambda _: (int, ()))
        assert is_declined_both_ways(program.Plain())
    copyreg.add_extension("program", "function", 240)
    try:
        assert is_declined_both_ways(program.function)
    finally:
        copyreg.remove_extension("program", "function", 240)


def test_what_pickle_could_not_find_again_is_declined(program, monkeypatch):
    function, obj = program.function, program.Plain()
    data = [pickle.dumps(each, 5) for each in (function, obj)]
    assert plain_dumps.dumps(lambda: 0) is None
    program.function = program.Plain = program.Child
    assert plain_dumps.dumps(function) is plain_dumps.dumps(obj) is None
    monkeypatch.delitem(sys.modules, "program")
    assert plain_dumps.dumps(program.Child) is None
    assert all(plain_loads.loads(each, DECLINED) is DECLINED for each in data)


@pytest.mark.parametrize(
    ("module", "name"), [("lost.part", "f"), ("", "f"), ("program", "__class__"), ("program", "<locals>")]
)
def test_a_name_that_pickle_refuses_is_declined(program, monkeypatch, module, name):
    function = vars(program)[name] = program.function
    monkeypatch.setitem(sys.modules, module, program)
    function.__module__, function.__qualname__ = module, name
    assert plain_dumps.dumps(function) is None


def test_a_key_is_not_hashed(program):
    data = [pickle.dumps({key: 1}, 5) for key in (program.Key(), (program.Key(),))]
    program.ran.clear()
    assert all(plain_loads.loads(each, DECLINED) is DECLINED for each in data)
    assert not program.ran


def test_mutated_pickles_call_nothing_and_are_read_as_pickle_reads_them(program):
    draw, read = random.Random(1), 0
    whole = pickle.dumps([instance(program.Child, x=program.note, y=(1,)), program.Plain, ()], 5)
    for _ in range(20_000):
        data = bytearray(whole)
        data[draw.randrange(len(data))] = draw.choice(
            [*pickle.REDUCE, draw.choice(data), draw.randrange(256)]
        )
        try:
            loaded = plain_loads.loads(bytes(data), DECLINED)
        except (TypeError, UnicodeDecodeError):
            continue
        assert not program.ran
        if loaded is not DECLINED:
            assert same(loaded, pickle.loads(data))
            read += 1
    assert read > 500


def test_no_reference_is_leaked(program):
    held = [program.Plain, program.function, program]
    whole, halfway = ([instance(program.Plain, f=program.function), last] for last in (1, 1j))
    data = [pickle.dumps(obj, 5) for obj in (whole, halfway)]
    before = [sys.getrefcount(each) for each in (*held, whole[0], halfway[0])]
    for obj, pickled in [(whole, data[0]), (halfway, data[1])] * 50:
        plain_dumps.dumps(obj)
        plain_loads.loads(pickled, DECLINED)
    assert [sys.getrefcount(each) for each in (*held, whole[0], halfway[0])] == before


def test_an_audit_hook_hears_of_each_global(tmp_path):
    script = """
import copyreg, pickle, sys
from ompi_py.datatype import plain_loads
data = pickle.dumps(copyreg.pickle, 5)
sys.addaudithook(lambda event, names: event == "pickle.find_class" and print(*names))
assert plain_loads.loads(data, None) is copyreg.pickle
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "copyreg pickle\n"), done.stderr
