"""Objects that hold arrays: the bytes and the results are mpi4py's, however they travel."""

import pickle
import random
import signal
import warnings
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pytest
from harness import THREE_LAYOUTS, Layout
from harness.data import MIB, neighbours
from harness.objects import Sample, random_object, traits
from harness.observing import engine

from ompi_py import MPI
from ompi_py.diagnose.introspect import current_wait

FAULTS = {"pml": "csum", "btl_fault_rate": 0.02, "pml_csum_retries": 100}
LAYOUTS = [
    *THREE_LAYOUTS,
    Layout(1),
    Layout(2, btl_shm_single_copy="always"),
    Layout(3, ranks_per_node=2, **FAULTS),
    Layout(6),
]
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)
LAST = SIZE - 1


def object_of(seed, rank):
    return random_object(random.Random(f"{seed} {rank}"))


def as_received(obj):
    return traits(MPI.pickle.loads(MPI.pickle.dumps(obj)))


def by_isend(world, obj):
    request = world.isend(obj, RIGHT)
    received = world.recv(source=LEFT)
    request.wait()
    return received


def by_irecv(world, obj):
    request = world.irecv(source=LEFT)
    world.send(obj, RIGHT)
    return request.wait()


def by_bsend(world, obj):
    world.bsend(obj, RIGHT)
    return world.mprobe(LEFT).recv()


def by_sendrecv(world, obj):
    return world.sendrecv(obj, RIGHT, source=LEFT)


def into_a_buffer(world, obj):
    request = world.irecv(bytearray(8 * MIB), LEFT)
    world.ssend(obj, RIGHT)
    return request.wait()


@pytest.mark.parametrize("exchange", [by_isend, by_irecv, by_bsend, by_sendrecv, into_a_buffer])
def test_messages_give_mpi4pys_results(world, exchange):
    for seed in range(100 // SIZE):
        seed = f"{exchange.__name__} {seed}"
        assert traits(exchange(world, object_of(seed, RANK))) == as_received(object_of(seed, LEFT)), seed


def test_probes_and_buffers_get_the_bytes_of_dumps(world):
    status, room = MPI.Status(), bytearray(8 * MIB)
    for seed in range(150 // SIZE):
        obj = object_of(seed, RANK)
        wanted = world.sendrecv(MPI.pickle.dumps(obj), RIGHT, source=LEFT)
        request = world.Irecv(room, LEFT)
        world.send(obj, RIGHT)
        request.Wait(status)
        assert room[: status.Get_count()] == wanted, seed
        request = world.isend(obj, RIGHT)
        world.Probe(LEFT, status=status)
        assert status.Get_count() == len(wanted)
        world.Recv(room, LEFT)
        assert room[: len(wanted)] == wanted, seed
        request.wait()


def test_collectives_give_mpi4pys_results(world):
    for seed in range(60 // SIZE):
        root, everyones = seed % SIZE, [object_of(seed, rank) for rank in range(SIZE)]
        own, wanted = everyones[RANK], [as_received(obj) for obj in everyones]
        assert traits(world.bcast(own, root)) == wanted[root], seed
        assert list(map(traits, world.allgather(own))) == wanted, seed
        assert list(map(traits, world.gather(own, root) or [])) == wanted * (root == RANK), seed
        assert traits(world.scatter(everyones, root)) == wanted[RANK], seed
        assert list(map(traits, world.alltoall(everyones))) == [wanted[RANK]] * SIZE, seed


def test_every_result_is_a_private_copy(world):
    array = np.zeros(MIB // 4)
    results = [
        *(world.bcast(array, LAST), world.scatter([array] * SIZE), world.allreduce(array), world.scan(array)),
        *(*world.allgather(array), *world.alltoall([array] * SIZE), by_sendrecv(world, array)),
    ]
    for index, result in enumerate(results):
        result += index + 1
    assert [result.max() for result in (array, *results)] == list(range(len(results) + 1))


@pytest.mark.parametrize("method", ["isend", "issend", "ibsend", "bsend"])
def test_a_send_that_returns_early_takes_a_snapshot(world, method):
    array = np.zeros(MIB // 4)
    request = getattr(world, method)({"array": array}, RIGHT)
    array[:] = 1
    world.Barrier()
    assert not world.recv(source=LEFT)["array"].any()
    assert request is None or request.wait() is None


def send_until_interrupted(world, obj):
    def interrupt(*_):
        if current_wait():
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise InterruptedError

    earlier = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    with pytest.raises(InterruptedError):
        world.send(obj, RIGHT)
    signal.signal(signal.SIGALRM, earlier)


def test_a_send_that_is_interrupted_goes_on_from_a_snapshot(world):
    array = np.zeros(MIB // 4)
    send_until_interrupted(world, [array, array + 1])
    array[:] = 7
    world.Barrier()
    assert [set(part) for part in world.recv(source=LEFT)] == [{0}, {1}]


def frame_lengths(obj):
    frames = []
    pickle.Pickler(SimpleNamespace(write=frames.append), MPI.pickle.PROTOCOL).dump(obj)
    return [len(frame) for frame in frames]


def test_an_interrupted_pickle_of_equal_frames_is_not_read_where_it_was(world):
    """Such frames lie at a fixed distance, as do the rows of a view, which a receiver may read in place."""
    numbers = [Decimal(1), *(index + 0.5 for index in range(14_400))]
    first, second = frame_lengths([*numbers, "x" * 300])
    sent = [*numbers, "x" * (300 + first - second)]
    assert frame_lengths(sent) == [first, first]
    send_until_interrupted(world, sent)
    _in_their_place = [bytes([255]) * (first - 50) for _ in range(50)]
    world.Barrier()
    assert world.recv(source=LEFT) == sent


def test_long_strings_behave_as_those_that_python_makes(world):
    text = random.Random(0).randbytes(200_000)
    frozen, mutable = by_sendrecv(world, (text, bytearray(text)))
    assert (hash(frozen), frozen.endswith(text[-5:])) == (hash(text), True)
    del mutable[:10]
    mutable += text
    assert mutable == text[10:] + text
    mutable.clear()


def reduced_by(comm, operand, op, root):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = comm.allreduce(operand, op), comm.reduce(operand, op, root)
    # Views, since ours may own their memory where mpi4py's do not.
    return [traits(result[...] if isinstance(result, np.ndarray) else result) for result in results]


@pytest.mark.parametrize(
    ("code", "op"),
    [
        *[(code, "SUM") for code in "?bqQefdFD"],
        *[(code, "PROD") for code in "hfD"],
        *[("I", "BXOR"), ("l", "BOR"), ("?", "BAND"), (">f8", "SUM")],
    ],
)
def test_reductions_give_mpi4pys_bits_and_types(world, native, code, op):
    generator = np.random.default_rng(RANK)
    for shape in [(), (5,), (50_001,), (301, 1003)]:
        values = generator.uniform(0, 100, shape) * (1 + 1j / 3 if code in "FD" else 1)
        operand = np.asarray(values).astype(code).T[()]
        calls = [reduced_by(comm, operand, getattr(MPI, op), len(shape) % SIZE) for comm in (world, native)]
        assert calls[0] == calls[1], shape


@pytest.mark.parametrize("odd_rank", range(min(SIZE, 3)))
def test_a_reduction_with_one_operand_of_another_kind(world, native, odd_rank):
    usual = np.random.default_rng(RANK).random((300, 200))
    for odd in (1, usual[0], usual.astype("f4"), np.asfortranarray(usual), np.ma.array(usual), usual[::-1]):
        operand = odd if (odd_rank * 2 - 1) % SIZE == RANK else usual
        assert reduced_by(world, operand, MPI.SUM, LAST) == reduced_by(native, operand, MPI.SUM, LAST)


@pytest.mark.skipif(SIZE == 1, reason="needs a peer")
def test_a_long_reduction_moves_a_slice_at_a_time(world):
    before = engine()["rendezvous_sends"]
    assert (world.allreduce(np.ones(SIZE * MIB)) == SIZE).all()
    assert engine()["rendezvous_sends"] - before >= 16 * (SIZE - 1)


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


def test_a_failure_to_unpickle_loses_only_that_message(world):
    array = np.arange(MIB // 4)
    with pytest.raises(ValueError, match="not a number"):
        by_sendrecv(world, [array, Unloadable(), array + 1])
    with pytest.raises(ValueError, match="not a number"):
        world.bcast([array, Unloadable(), array + 1])
    assert (by_sendrecv(world, array) == world.bcast(array)).all()


def test_a_failure_to_pickle_leaves_no_trace_in_the_next_message(world):
    shared = [np.arange(3)]
    with pytest.raises(TypeError, match="generator"):
        world.send(Sample("first", [shared, (n for n in ())]), RIGHT)
    for _ in range(2):
        assert traits(by_sendrecv(world, Sample("next", shared))) == as_received(Sample("next", shared))


@pytest.mark.parametrize("who", ["all", "even"])
def test_the_programs_own_settings_see_whole_pickles(world, who):
    obj, seen = {"a": np.arange(MIB // 4), "b": bytes(100_000)}, []
    wanted = pickle.dumps(obj, 5)
    if who == "all" or RANK % 2 == 0:
        MPI.pickle.__init__(pickle.dumps, lambda data: seen.append(bytes(data)) or pickle.loads(data))
    try:
        results = [by_sendrecv(world, obj), world.bcast(obj, LAST), *world.allgather(obj)]
    finally:
        MPI.pickle.__init__()
    assert list(map(traits, results)) == [as_received(obj)] * len(results)
    assert seen == [wanted] * len(results) * (who == "all" or RANK % 2 == 0)
