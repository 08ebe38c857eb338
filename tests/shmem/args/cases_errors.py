"""What OpenSHMEM leaves undefined raises here, names the call and the PE, and writes nothing."""

from types import SimpleNamespace

import numpy as np
import pytest
from harness import ACTIVE_MESSAGES, THREE_LAYOUTS
from harness.data import neighbours

from oshmem_py import shmem

LAYOUTS = (*THREE_LAYOUTS, ACTIVE_MESSAGES)
ME, PES = shmem.my_pe(), shmem.n_pes()
_, PE = neighbours(ME, PES)


@pytest.fixture(scope="module")
def arrays():
    """Every array that a bad call might write is zero, and every one that it might read from is not."""
    memory = shmem.zeros(256, np.uint8)
    made = SimpleNamespace(memory=memory, ones=shmem.ones(4, np.int64), private=np.zeros(4, np.int64))
    made.target, made.word = memory[:32].view(np.int64), memory[:8].view(np.int64)
    made.records = shmem.zeros(1, [("x", "i8"), ("inner", [("y", "i8"), ("z", "i8")])])
    made.read_only = made.target.view()
    made.read_only.flags.writeable = False
    made.freed = shmem.zeros(4, np.int64)
    shmem.free(made.freed)
    made.signal, made.freed_signal = shmem.new_signal(), shmem.new_signal()
    made.lock, made.freed_lock = shmem.new_lock(), shmem.new_lock()
    shmem.del_signal(made.freed_signal)
    shmem.del_lock(made.freed_lock)
    made.alone, column = shmem.TEAM_WORLD.split_2d(1)
    made.freed_team, made.orphaned_ctx = shmem.Team(column), column.create_ctx()
    column.destroy()
    with shmem.Ctx.create() as ctx:
        made.freed_ctx = shmem.Ctx(ctx)
    return made


def typed(arrays, dtype, offset=0):
    return arrays.memory[offset : offset + np.dtype(dtype).itemsize].view(dtype)


def reaching_past(array):
    return np.lib.stride_tricks.as_strided(array, (1 << 30,), array.strides)


# Each gives the name of the call, then its arguments.
TYPE_ERRORS = {
    "target_is_a_list": lambda a: ("put", [0, 0], a.ones, PE),
    "source_is_bytes": lambda a: ("put", a.memory, b"\1" * 8, PE),
    "get_into_a_bytearray": lambda a: ("get", bytearray(32), a.ones, PE),
    "put_of_another_dtype": lambda a: ("put", a.target, np.ones(4), PE),
    "get_of_another_dtype": lambda a: ("get", a.private.view(np.int32), a.ones, PE),
    "another_byte_order": lambda a: ("put", a.target, np.ones(4, a.target.dtype.newbyteorder()), PE),
    "put_of_objects": lambda a: ("put", a.target, np.ones(4, object), PE),
    "allocation_of_objects": lambda a: ("zeros", 4, object),
    "atomic_on_a_number": lambda a: ("atomic_set", 0, 1, PE),
    "atomic_on_one_byte": lambda a: ("atomic_add", typed(a, "b"), 1, PE),
    "atomic_on_complex": lambda a: ("atomic_set", typed(a, "D"), 1, PE),
    "atomic_in_another_byte_order": lambda a: ("atomic_inc", typed(a, a.word.dtype.newbyteorder()), PE),
    "bitwise_atomic_on_float": lambda a: ("atomic_or", typed(a, "d"), 1, PE),
    "float_pe": lambda a: ("put", a.target, a.ones, 0.9),
    "float_pe_of_an_atomic": lambda a: ("atomic_inc", a.word, 0.5),
    "float_root": lambda a: ("broadcast", a.target, a.ones, 0.0),
    "float_shape": lambda a: ("zeros", 3.0),
    "float_operand": lambda a: ("atomic_fetch_add", a.word, 1.5, PE),
    "wait_on_complex": lambda a: ("wait_until", typed(a, "D"), "==", 0),
    "bitwise_reduction_of_floats": lambda a: ("or_reduce", a.target.view(float), a.ones.view(float)),
    "maximum_of_complex": lambda a: ("max_reduce", a.target.view(complex), a.ones.view(complex)),
    "reduction_of_another_dtype": lambda a: ("sum_reduce", a.target.view(float), a.ones),
    "broadcast_of_another_dtype": lambda a: ("broadcast", a.target.view(float), a.ones, 0),
    "strided_put_of_another_dtype": lambda a: ("iput", a.target, np.ones(4), PE),
    "float_stride": lambda a: ("iput", a.target, a.ones, PE, 1.0),
    "float_value_for_an_integer": lambda a: ("p", a.word, 1.5, PE),
    "float_value_for_a_swapped_integer": lambda a: ("p", typed(a, a.word.dtype.newbyteorder()), 1.5, PE),
    "text_for_a_bool": lambda a: ("p", typed(a, bool), "no", PE),
    "fetch_of_another_dtype": lambda a: ("atomic_fetch_inc_nbi", np.zeros(1, np.int32), a.word, PE),
    "add_by_name_on_float": lambda a: ("atomic_op", typed(a, "d"), 1, "add", PE),
    "array_as_a_signal": lambda a: ("put_signal", a.target, a.ones, PE, a.word, 1, shmem.SIGNAL_SET),
    "lock_as_a_signal": lambda a: ("signal_set", a.lock, 1, PE),
    "signal_as_a_lock": lambda a: ("set_lock", a.signal),
    "array_freed_as_a_lock": lambda a: ("del_lock", a.word),
    "number_as_a_context": lambda a: ("put", a.target, a.ones, PE, None, 0),
    "team_as_a_context": lambda a: ("quiet", shmem.TEAM_WORLD),
    "context_as_a_team": lambda a: ("sync", shmem.CTX_DEFAULT),
    "one_pe_to_quiet": lambda a: ("pe_quiet", 0),
    "fractional_values": lambda a: ("test_all_vector", a.target, "==", [0.5] * 4),
    "status_is_a_number": lambda a: ("test_any", a.word, "==", 0, 1),
    "scan_of_records": lambda a: ("sum_inscan", a.target.view("V8"), a.ones.view("V8")),
    "ptr_to_a_list": lambda a: ("ptr", [0], PE),
}
VALUE_ERRORS = {
    "private_target": lambda a: ("put", a.private, a.ones, PE),
    "private_source": lambda a: ("get", a.private, np.ones(4, np.int64), PE),
    "freed_target": lambda a: ("put", a.freed, a.ones, PE),
    "freed_source": lambda a: ("get", a.private, a.freed, PE),
    "view_past_the_heap": lambda a: ("put", reaching_past(a.target), reaching_past(a.ones), PE),
    "strided_target": lambda a: ("put", a.target[::2], a.ones, PE),
    "strided_source": lambda a: ("put", a.target, a.ones[::2], PE),
    "reversed_target": lambda a: ("get", a.private[::-1], a.ones, PE),
    "put_to_read_only": lambda a: ("put", a.read_only, a.ones, PE),
    "get_to_read_only": lambda a: ("get", a.read_only, a.ones, PE),
    "pe_too_large": lambda a: ("put", a.target, a.ones, PES),
    "pe_negative": lambda a: ("get", a.private, a.ones, -1),
    "size_past_the_target": lambda a: ("put", a.target[:2], a.ones, PE, 3),
    "size_past_the_source": lambda a: ("get", a.private, a.ones[:2], PE, 3),
    "size_negative": lambda a: ("put", a.target, a.ones, PE, -1),
    "atomic_on_private": lambda a: ("atomic_set", a.private[:1], 1, PE),
    "atomic_on_freed": lambda a: ("atomic_inc", a.freed[:1], PE),
    "atomic_on_read_only": lambda a: ("atomic_inc", a.read_only[:1], PE),
    "atomic_on_many": lambda a: ("atomic_set", a.target, 1, PE),
    "atomic_on_none": lambda a: ("atomic_fetch", a.target[:0], PE),
    "atomic_misaligned": lambda a: ("atomic_add", typed(a, np.int64, offset=4), 1, PE),
    "atomic_pe_too_large": lambda a: ("atomic_fetch_inc", a.word, PES),
    "wait_on_private": lambda a: ("wait_until", a.private[:1], "==", 0),
    "wait_on_many": lambda a: ("wait_until", a.target, "==", 0),
    "unknown_comparison": lambda a: ("test", a.word, "=<", 0),
    "unknown_comparison_number": lambda a: ("wait_until", a.word, 99, 0),
    "unknown_operator": lambda a: ("reduce", a.target, a.ones, "mean"),
    "reduction_into_private": lambda a: ("sum_reduce", a.private, a.ones),
    "reduction_size_too_large": lambda a: ("sum_reduce", a.target, a.ones, 5),
    "root_too_large": lambda a: ("broadcast", a.target, a.ones, PES),
    "fcollect_without_room": lambda a: ("fcollect", a.target, a.ones),
    "collect_without_room": lambda a: ("collect", a.target[:2], a.ones),
    "nonblocking_put_to_private": lambda a: ("put_nbi", a.private, a.ones, PE),
    "nonblocking_get_from_freed": lambda a: ("get_nbi", a.private, a.freed, PE),
    "strided_put_to_private": lambda a: ("iput", a.private, a.ones, PE),
    "stride_zero": lambda a: ("iput", a.target, a.ones, PE, 0),
    "stride_negative": lambda a: ("iget", a.private, a.ones, PE, 1, -1),
    "strided_size_past_the_target": lambda a: ("iput", a.target, a.ones, PE, 2, 1, 3),
    "strided_size_past_the_source": lambda a: ("iget", a.private, a.ones, PE, 1, 2, 3),
    "stride_within_a_block": lambda a: ("ibput", a.target, a.ones, PE, 1, 2, 2),
    "last_block_past_the_end": lambda a: ("ibget", a.private, a.ones, PE, 3, 2, 2, 2),
    "text_too_long": lambda a: ("p", typed(a, "U2"), "abc", PE),
    "value_for_some_fields": lambda a: ("p", a.records[["x"]], (5,), PE),
    "put_to_some_fields": lambda a: ("put", a.records[["x"]], np.ones(1, a.records.dtype)[["x"]], PE),
    "put_to_some_inner_fields": lambda a: ("p", a.records["inner"][["z"]], (5,), PE),
    "reallocation_of_a_part": lambda a: ("realloc", a.memory.base[8:], 8),
    "value_for_many": lambda a: ("p", a.target, 1, PE),
    "value_from_private": lambda a: ("g", a.private[:1], PE),
    "fetch_into_many": lambda a: ("atomic_swap_nbi", a.private, a.word, 1, PE),
    "fetch_into_read_only": lambda a: ("atomic_fetch_inc_nbi", a.read_only[:1], a.word, PE),
    "fetch_misaligned": lambda a: ("atomic_fetch_inc_nbi", a.private[:1], typed(a, np.int64, offset=4), PE),
    "unknown_atomic": lambda a: ("atomic_fetch_op", a.word, 1, "max", PE),
    "unknown_signal_operation": lambda a: ("put_signal", a.target, a.ones, PE, a.signal, 1, 99),
    "freed_signal": lambda a: ("put_signal", a.target, a.ones, PE, a.freed_signal, 1, shmem.SIGNAL_SET),
    "wait_on_a_freed_signal": lambda a: ("signal_wait_until", a.freed_signal, "==", 0),
    "signal_pe_too_large": lambda a: ("signal_add", a.signal, 1, PES),
    "freed_lock": lambda a: ("set_lock", a.freed_lock),
    "pe_outside_the_team": lambda a: ("put", a.target, a.ones, 1, None, a.alone.create_ctx()),
    "root_outside_the_team": lambda a: ("broadcast", a.target, a.ones, 1, None, a.alone),
    "quiet_for_no_such_pe": lambda a: ("pe_quiet", [0, PES]),
    "status_too_short": lambda a: ("wait_until_all", a.target, "==", 0, [0] * 3),
    "values_too_short": lambda a: ("wait_until_any_vector", a.target, "==", [0] * 3),
    "wait_on_private_words": lambda a: ("wait_until_some", a.private, "==", 0),
    "alltoall_of_uneven_shares": lambda a: ("alltoall", a.target[: PES + 1], a.ones),
    "alltoall_size_too_large": lambda a: ("alltoall", a.target, a.ones, 3),
    "alltoall_overlapping": lambda a: ("alltoall", a.target[1:], a.target, 1),
    "alltoalls_overlapping": lambda a: ("alltoalls", a.memory, a.memory, 2, 1, 2),
    "scan_overlapping": lambda a: ("sum_exscan", a.target[1:], a.target),
    "reduction_misaligned": lambda a: ("sum_reduce", typed(a, np.int64, offset=4), a.ones),
    "ptr_to_private": lambda a: ("ptr", a.private, PE),
    "ptr_to_freed": lambda a: ("ptr", a.freed, PE),
    "ptr_to_no_such_pe": lambda a: ("ptr", a.target, PES),
}
RUNTIME_ERRORS = {
    "invalid_context": lambda a: ("put", a.target, a.ones, PE, None, shmem.CTX_INVALID),
    "destroyed_context": lambda a: ("atomic_inc", a.word, PE, a.freed_ctx),
    "context_of_a_destroyed_team": lambda a: ("p", a.word, 1, PE, a.orphaned_ctx),
    "invalid_team": lambda a: ("sum_reduce", a.target, a.ones, None, shmem.TEAM_INVALID),
    "destroyed_team": lambda a: ("broadcast", a.target, a.ones, 0, None, a.freed_team),
    "lock_not_held": lambda a: ("clear_lock", a.lock),
}
OVERFLOW_ERRORS = {
    "value_too_large": lambda a: ("p", typed(a, np.int8), 128, PE),
    "float_too_large": lambda a: ("atomic_set", typed(a, np.float32), 1e300, PE),
    "half_too_large": lambda a: ("p", typed(a, np.float16), 1e6, PE),
    "signal_negative": lambda a: ("put_signal", a.target, a.ones, PE, a.signal, -1, shmem.SIGNAL_ADD),
    "values_too_large": lambda a: ("test_some_vector", typed(a, np.int16), "==", np.array([1 << 16])),
    "operand_too_large": lambda a: ("atomic_set", typed(a, np.int32), (1 << 31) + 1, PE),
    "operand_beyond_64_bits": lambda a: ("atomic_add", typed(a, np.uint64), (1 << 64) + 1, PE),
    "operand_negative_for_unsigned": lambda a: ("atomic_add", typed(a, np.uint32), -1, PE),
    "condition_too_large": lambda a: ("atomic_compare_swap", typed(a, np.int32), 1 << 32, 1, PE),
}


@pytest.mark.parametrize(
    ("error", "make_call"),
    [
        pytest.param(error, make_call, id=name)
        for error, calls in (
            (TypeError, TYPE_ERRORS),
            (ValueError, VALUE_ERRORS),
            (RuntimeError, RUNTIME_ERRORS),
            (OverflowError, OVERFLOW_ERRORS),
        )
        for name, make_call in calls.items()
    ],
)
def test_a_bad_call(arrays, error, make_call):
    name, *arguments = make_call(arrays)
    with pytest.raises(error, match=rf"^{name}\(\) on PE {ME}: "):
        getattr(shmem, name)(*arguments)
    shmem.barrier_all()
    assert not arrays.memory.any()
    assert not arrays.private.any()
    assert arrays.signal[0] == 0


def test_members_that_disagree_on_a_scan_or_a_strided_alltoall_all_raise_and_go_on(symmetric):
    team = shmem.TEAM_SHARED
    source, target = symmetric(np.ones((2, 600_000)))
    is_first = team.my_pe() == 0
    for call in (
        lambda: shmem.sum_inscan(target, source, 4096 if is_first else 8192, team),
        lambda: (shmem.sum_inscan if is_first else shmem.sum_exscan)(target, source, 1, team),
        lambda: shmem.alltoalls(target, source, 2, 2, 70_000 if is_first else 80_000, team),
    ):
        if team.n_pes() > 1:
            with pytest.raises(ValueError, match="not in the same collective"):
                call()
    shmem.sum_inscan(target, source, 1, team)
    assert target[0] == team.my_pe() + 1


def test_the_error_for_private_memory_says_what_to_do(arrays):
    with pytest.raises(ValueError, match=r"target is not symmetric memory; .*shmem\.zeros"):
        shmem.put(arrays.private, arrays.ones, PE)


def test_an_atomic_may_read_a_read_only_array(arrays):
    assert shmem.atomic_fetch(arrays.read_only[:1], PE) == 0
