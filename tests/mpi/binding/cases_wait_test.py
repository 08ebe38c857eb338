"""The Wait, Test and Get_status calls, cancelling, and persistent requests."""

import threading

import numpy as np
import pytest
from harness import FOUR_LAYOUTS
from harness.data import MIB, SHORT_AND_LONG, assert_same, neighbours, noise

import ompi_py
from ompi_py import MPI

LAYOUTS = FOUR_LAYOUTS
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)
Request = MPI.Request


@pytest.fixture(autouse=True)
def no_request_is_leaked(world):
    yield
    world.Barrier()
    assert ompi_py.stats()["engine"]["requests_in_use"] == 0
    world.Barrier()


@pytest.fixture(params=["ours", "mixed", "native"])
def comms(request, world, native):
    return {"ours": [world] * 4, "mixed": [world, native, native, world], "native": [native] * 4}[
        request.param
    ]


def summary(status):
    return status.source, status.tag, status.count


EMPTY = (MPI.ANY_SOURCE, MPI.ANY_TAG, 0)


def with_idle_ones(requests, comms):
    """The requests at places 3 to 6, among a null, a completed and inactive ones."""
    completed = comms[0].Isend(b"", MPI.PROC_NULL)
    completed.Wait()
    inactive = [comm.Recv_init(bytearray(1), RANK) for comm in comms[:2]]
    return [Request(), completed, inactive[0], *requests, inactive[1]]


def until(call, is_over):
    while not is_over(answer := call()):
        pass
    return answer


def complete_one(name, requests, status):
    """The index, and the object if the call gives one."""
    call = getattr(Request, name)
    if name.endswith("some"):
        loads = name.islower()
        answer = until(
            lambda: call(requests, [status]), lambda answer: (answer[0] if loads else answer) != []
        )
        ((index,), *objects) = answer if loads else [answer]
        return index, *(objects[0] if loads else ())
    if name.lower() == "testany":
        index, _, *objects = until(lambda: call(requests, status), lambda answer: answer[1])
        return index, *objects
    answer = call(requests, status)
    return answer if name.islower() else (answer,)


def test_any_and_some_complete_just_what_has_arrived(comms):
    for name in "Waitany waitany Testany testany Waitsome waitsome Testsome testsome".split():  # noqa: SIM905
        requests = with_idle_ones([comm.irecv(None, LEFT, tag) for tag, comm in enumerate(comms)], comms)
        assert Request.Testany(requests) == (MPI.UNDEFINED, False)
        assert Request.testsome(requests) == ([], [])
        for tag in (2, 0, 3, 1):
            comms[0].Barrier()
            comms[tag].send(f"object {tag}", RIGHT, tag)
            status = MPI.Status()
            index, *objects = complete_one(name, requests, status)
            assert (index, status.source, status.tag) == (3 + tag, LEFT, tag), name
            assert objects == ([f"object {tag}"] if name.islower() else [])
            assert not requests[index]
        assert Request.Waitany(requests, status) == MPI.UNDEFINED
        assert summary(status) == EMPTY
        assert Request.testany(requests) == (MPI.UNDEFINED, True, None)
        assert Request.Waitsome(requests) is None
        assert Request.testsome(requests) == (None, None)
        for request in requests:
            request.free()
        comms[0].Barrier()


def test_some_gives_several_at_once_in_order(comms):
    requests = [comm.irecv(None, RANK, tag) for tag, comm in enumerate(comms)]
    for tag in (3, 1, 0):
        comms[tag].send(tag * 11, RANK, tag)
        until(requests[tag].Get_status, bool)
    statuses = []
    assert Request.waitsome(requests, statuses) == ([0, 1, 3], [0, 11, 33])
    assert [status.tag for status in statuses] == [0, 1, 3]
    requests[2].Cancel()
    requests[2].Wait()


def test_all_completes_nothing_until_everything_has_arrived(comms):
    for last in range(4):
        requests = with_idle_ones([comm.irecv(None, RANK, tag) for tag, comm in enumerate(comms)], comms)
        for tag in {0, 1, 2, 3} - {last}:
            comms[tag].send(tag, RANK, tag)
        assert not any(Request.Testall(requests) for _ in range(20))
        assert Request.testall(requests) == (False, None)
        assert all(requests[2:])
        comms[last].send(last, RANK, last)
        statuses = []
        if last % 2:
            objects = Request.waitall(requests, statuses)
        else:
            _, objects = until(lambda: Request.testall(requests, statuses), lambda answer: answer[0])  # noqa: B023
        assert objects == [None, None, None, 0, 1, 2, 3, None]
        assert [status.tag for status in statuses] == [*[MPI.ANY_TAG] * 3, 0, 1, 2, 3, MPI.ANY_TAG]
        assert [bool(request) for request in requests] == [False, False, True, *[False] * 4, True]
        for request in requests:
            request.free()


def test_get_status_shows_the_data_and_leaves_the_request(world):
    every_other = MPI.BYTE.Create_vector(2, 1, 2).Commit()
    incoming, status, statuses = bytearray(b"..."), MPI.Status(), []
    requests = [Request(), world.Irecv([incoming, 1, every_other], RANK, 5)]
    every_other.Free()
    assert Request.Get_status_any(requests) == (MPI.UNDEFINED, False)
    assert (Request.Get_status_some(requests), Request.get_status_all(requests)) == ([], False)
    world.Send(b"ab", RANK, 5)
    until(lambda: Request.Get_status(requests[1], status), bool)
    assert (incoming, summary(status)) == (b"a.b", (RANK, 5, 2))
    assert Request.get_status_any(requests) == (1, True)
    assert Request.Get_status_some(requests, statuses) == [1] and summary(statuses[0]) == (RANK, 5, 2)
    assert Request.Get_status_all(requests) and requests[1]
    incoming[0:1] = b"z"
    requests[1].Wait()
    assert incoming == b"z.b"


def test_a_native_request_that_another_thread_completes_ends_waitany(world):
    generalized = MPI.Grequest.Start()
    requests = [world.irecv(source=RANK), generalized]
    threading.Timer(0.02, generalized.complete, ["made"]).start()
    assert Request.waitany(requests) == (1, "made")
    requests[0].Cancel()
    assert requests[0].wait() is None


def test_a_list_with_a_stranger_or_a_twin_completes_nothing(world):
    request = world.irecv(source=RANK)
    world.send("still there", RANK)
    for call in (Request.Waitall, Request.Waitany, Request.Testsome):
        with pytest.raises(TypeError, match="item 1"):
            call([request, None])
        with pytest.raises(TypeError, match="Status"):
            call([request], [3])
    with pytest.raises(MPI.Exception, match="listed twice"):
        Request.Waitall([request, request])
    assert request.wait() == "still there"


def test_truncation_is_the_error_of_any_and_in_the_status_of_some(world):
    for call, error_class in ((Request.Waitany, MPI.ERR_TRUNCATE), (Request.Waitsome, MPI.ERR_IN_STATUS)):
        requests = [world.Irecv(bytearray(1), RANK)]
        world.Send(b"long", RANK)
        with pytest.raises(MPI.Exception) as caught:
            call(requests)
        assert (caught.value.Get_error_class(), bool(requests[0])) == (error_class, False)


def test_a_cancelled_receive_takes_no_message(comm):
    incoming, status = bytearray(b"."), MPI.Status()
    request = comm.Irecv(incoming, RANK)
    request.Cancel()
    assert request
    request.Wait(status)
    assert status.Is_cancelled()
    sending = comm.Isend(b"x", RANK)
    comm.Recv(bytearray(1), RANK, status=status)
    sending.Wait()
    assert (incoming, status.Is_cancelled()) == (b".", False)


def test_cancelling_too_late_changes_nothing(comm):
    incoming, status = np.zeros(MIB, np.uint8), MPI.Status()
    sending = comm.Isend(noise(MIB, RANK), RIGHT)
    comm.Probe(LEFT)
    receiving = comm.Irecv(incoming, LEFT)
    receiving.Cancel()
    receiving.Wait(status)
    sending.Wait()
    assert not status.Is_cancelled()
    assert_same(incoming, noise(MIB, LEFT))


def test_cancel_frees_a_thread_that_waits_for_the_request(world):
    for _ in range(20):
        request, status = world.irecv(source=RANK), MPI.Status()
        thread = threading.Thread(target=request.wait, args=[status])
        thread.start()
        request.Cancel()
        thread.join()
        assert status.Is_cancelled()


def test_requests_pass_for_mpi4pys(comm):
    plain, persistent = comm.Isend(b"", MPI.PROC_NULL), comm.Send_init(b"", MPI.PROC_NULL)
    assert isinstance(plain, Request) and not isinstance(plain, MPI.Prequest)
    assert isinstance(persistent, MPI.Prequest) and isinstance(persistent, Request)
    assert Request(plain) == plain and MPI.Prequest(request=persistent) == persistent
    with pytest.raises(TypeError):
        MPI.Prequest(plain)
    assert plain != persistent != MPI.REQUEST_NULL
    plain.Waitall([plain])
    MPI.Prequest.Start(persistent)
    MPI.Prequest.Wait(persistent)
    Request.Free(persistent)
    assert MPI.REQUEST_NULL == plain == persistent
    assert plain.handle == MPI.REQUEST_NULL.handle


@pytest.mark.parametrize("size", SHORT_AND_LONG)
def test_persistent_requests_carry_the_buffers_latest_contents(comm, size):
    MPI.Attach_buffer(bytearray(4 * MIB))
    outgoing, incoming, status = np.zeros(size, np.uint8), np.zeros(size, np.uint8), MPI.Status()
    for name in ("Send_init", "Ssend_init", "Bsend_init", "Rsend_init"):
        sending, receiving = getattr(comm, name)(outgoing, RIGHT, 3), comm.Recv_init(incoming)
        for turn in range(3):
            outgoing[:] = noise(size, RANK, turn)
            receiving.Start()
            comm.Barrier()
            sending.Start() if turn else MPI.Prequest.Startall([sending])
            receiving.Wait(status)
            sending.Wait()
            assert sending and receiving and summary(status) == (LEFT, 3, size)
            assert_same(incoming, noise(size, LEFT, turn))
        sending.Free()
        receiving.Free()
    MPI.Detach_buffer()


def test_a_persistent_request_that_is_not_started_completes_at_once(comm):
    request, status = comm.Recv_init(bytearray(1), LEFT, 1), MPI.Status()
    status.tag = 9
    assert request.Wait(status) and request.Test() and request
    assert summary(status) == EMPTY
    request.Free()


def test_startall_keeps_the_order_across_kinds_and_batches(world, native):
    """More than a batch, and more than the ring holds."""
    count = 700
    outgoing, incoming = np.arange(count), np.full(count, -1)
    requests = []
    for number in range(count):
        make = world.Bsend_init if number % 97 == 96 and number > 600 else world.Send_init
        requests.append(make(outgoing[number:][:1], RIGHT))
        if number in (5, 300):
            requests += [world.Send_init(b"", MPI.PROC_NULL), native.Recv_init(bytearray(1), MPI.PROC_NULL)]
    requests += [world.Recv_init(incoming[number:][:1], LEFT) for number in range(count)]
    for _ in range(2):
        outgoing += count
        MPI.Prequest.Startall(requests)
        Request.Waitall(requests)
        assert_same(incoming, outgoing)
    for request in requests:
        request.Free()


def test_a_started_proc_null_request_is_active(world):
    request, status = world.Recv_init(bytearray(1), MPI.PROC_NULL), MPI.Status()
    MPI.Prequest.Startall([request])
    with pytest.raises(MPI.Exception, match="already active"):
        request.Start()
    assert Request.Waitany([request], status) == 0
    assert summary(status) == (MPI.PROC_NULL, MPI.ANY_TAG, 0)
    assert Request.Waitany([request]) == MPI.UNDEFINED


def test_startall_checks_the_whole_list_before_it_starts_any(world, comm):
    good = world.Send_init(b"x", RANK)
    spare, freed, active, done = (comm.Recv_init(bytearray(1), RANK, tag) for tag in (7, 7, 7, 8))
    plain = comm.Irecv(bytearray(1), RANK, 7)
    freed.Free()
    active.Start()
    done.Start()
    comm.Ssend(b"x", RANK, 8)
    for bad, words in (
        ([freed], "is null"),
        ([plain], "not persistent"),
        ([active], "already active"),
        ([done], "already active"),
        ([spare, spare], "listed twice"),
    ):
        # Where a native request's status does not tell that it is active, the refusal is MPI's own.
        with pytest.raises(MPI.Exception, match=f"(request {len(bad)}|MPI_Startall) .*{words}") as caught:
            MPI.Prequest.Startall([good, *bad])
        assert caught.value.Get_error_class() == MPI.ERR_REQUEST
        assert not world.Iprobe(RANK, 0)
    MPI.Prequest.Startall([good, spare])
    world.Recv(bytearray(1), RANK, 0)
    for request in (plain, active, spare):
        request.Cancel()
    Request.Waitall([good, plain, active, spare, done])
    for request in (good, spare, active, done):
        request.Free()


def test_startall_refuses_a_native_send_that_is_done_but_not_completed(world, native):
    good, done = world.Send_init(b"x", RANK), native.Send_init(b"x", RANK)
    done.Start()
    native.Recv(bytearray(1), RANK)
    with pytest.raises(MPI.Exception) as caught:
        MPI.Prequest.Startall([good, done])
    assert (caught.value.Get_error_class(), world.Iprobe(RANK, 0)) == (MPI.ERR_REQUEST, False)
    done.Wait()
    done.Free()


def test_startall_takes_every_kind_of_native_request(world, native):
    natives = [native.Send_init(b"x", RANK), native.Recv_init(bytearray(1), RANK), native.Barrier_init()]
    for _ in range(2):
        requests = [world.Send_init(b"", MPI.PROC_NULL), *natives]
        MPI.Prequest.Startall(requests)
        assert Request.Waitall(requests)
    for request in natives:
        request.Free()


def test_one_persistent_receive_that_is_too_short_leaves_all_reusable(world):
    buffers = [bytearray(8), bytearray(2), bytearray(8)]
    requests = [world.Recv_init(buffer, LEFT, tag) for tag, buffer in enumerate(buffers)]
    statuses = []
    MPI.Prequest.Startall(requests)
    for tag in range(3):
        world.Send(b"abcd", RIGHT, tag)
    with pytest.raises(MPI.Exception, match="request 1") as caught:
        Request.Waitall(requests, statuses)
    assert caught.value.Get_error_class() == MPI.ERR_IN_STATUS
    assert [status.error for status in statuses] == [MPI.SUCCESS, MPI.ERR_TRUNCATE, MPI.SUCCESS]
    MPI.Prequest.Startall(requests)
    for tag in range(3):
        world.Send(b"xy", RIGHT, tag)
    Request.Waitall(requests)
    assert [bytes(buffer[:4]) for buffer in buffers] == [b"xycd", b"xy", b"xycd"]


@pytest.mark.min_ranks(2)
@pytest.mark.parametrize("name", ["Waitall", "Testall", "Waitsome"])
def test_the_failure_of_a_native_request_shows_in_its_status(world, native, name):
    statuses = []
    requests = [world.Isend(b"", MPI.PROC_NULL), native.Irecv(memoryview(bytearray(8))[:1], LEFT)]
    native.Ssend(b"long", RIGHT)
    native.Sendrecv(b"", RIGHT, 1, bytearray(), LEFT, 1)
    with pytest.raises(MPI.Exception):
        getattr(Request, name)(requests, statuses)
    assert MPI.Get_error_class(statuses[-1].error) == MPI.ERR_TRUNCATE


@pytest.mark.parametrize("name", ["Waitany", "Waitsome"])
def test_a_native_persistent_request_ends_a_mixed_wait(world, native, name):
    requests = [world.Irecv(bytearray(1), RANK), native.Recv_init(bytearray(1), RANK, 3)]
    for _ in range(2):
        requests[1].Start()
        sender = threading.Timer(0.02, native.Send, [b"x", RANK, 3])
        sender.start()
        status = MPI.Status()
        assert complete_one(name, requests, status) == (1,) and status.tag == 3
        sender.join()
    requests[0].Cancel()
    requests[0].Wait()
    requests[1].Free()


def test_startall_takes_native_partitioned_requests(world, native):
    incoming = bytearray(1)
    parts = [native.Psend_init(b"x", 1, RIGHT, 0), native.Precv_init(incoming, 1, LEFT, 0)]
    for _ in range(2):
        requests = [world.Send_init(b"", MPI.PROC_NULL), *parts]
        MPI.Prequest.Startall(requests)
        parts[0].Pready(0)
        Request.Waitall(requests)
    assert incoming == b"x"
    for request in parts:
        request.Free()


@pytest.mark.min_ranks(2)
@pytest.mark.parametrize("name", ["Waitall", "Testall", "Waitany", "Testsome"])
def test_a_file_write_goes_on_while_ours_in_the_list_are_not_ready(world, name):
    """The last rank sends only after the collective write, in which rank 0 has a part to play."""
    file = MPI.File.Open(
        world, f"written-{name}", MPI.MODE_CREATE | MPI.MODE_WRONLY | MPI.MODE_DELETE_ON_CLOSE
    )
    interleaved = MPI.INT.Create_resized(0, 4 * SIZE).Commit()
    file.Set_view(4 * RANK, MPI.INT, interleaved)
    written = np.zeros(50, np.int32)
    requests = [file.Iwrite_all(written)]
    if RANK == 0:
        requests.append(world.irecv(source=SIZE - 1))
        while any(requests):
            getattr(Request, name)(requests)
    else:
        requests[0].Wait()
    if RANK == SIZE - 1:
        world.send(None, 0)
    file.Close()
    interleaved.Free()


@pytest.mark.min_ranks(2)
def test_a_native_failure_is_not_lost_while_ours_are_not_ready(world, native):
    requests = [world.irecv(source=RANK), native.Irecv(memoryview(bytearray(8))[:1], LEFT)]
    native.Ssend(b"long", RIGHT)
    native.Sendrecv(b"", RIGHT, 1, bytearray(), LEFT, 1)
    statuses = []
    with pytest.raises(MPI.Exception):
        try:
            assert not Request.Testall(requests, statuses)  # MPICH reports it here, and Open MPI below.
        finally:
            world.send("kept", RANK)
        Request.Testall(requests, statuses)
    assert MPI.Get_error_class(statuses[1].error) == MPI.ERR_TRUNCATE
    if requests[0]:
        assert statuses[0].error == MPI.ERR_PENDING
        assert requests[0].wait() == "kept"
