"""`await request` under asyncio."""

import asyncio
import gc
import os
import threading

import numpy as np
import pytest
from harness import THREE_LAYOUTS, Layout
from harness.data import MIB, neighbours

from ompi_py import MPI

LAYOUTS = [*THREE_LAYOUTS, Layout(2, pml="csum", btl_fault_rate=0.02, pml_csum_retries=100)]
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)


def in_a_loop(test):
    def run(world):
        asyncio.run(test(world))
        world.Barrier()

    return run


async def begun(request):
    """A task that has got as far as waiting for it."""
    task = asyncio.ensure_future(request)
    await asyncio.sleep(0)
    assert not task.done()
    return task


async def cancel(*tasks):
    for task in tasks:
        task.cancel()
    for task in tasks:
        with pytest.raises(asyncio.CancelledError):
            await task


@in_a_loop
async def test_it_gives_what_wait_would(world):
    long, room = np.full(MIB, RANK), np.zeros(MIB, int)
    requests = [
        world.irecv(source=LEFT),
        world.Irecv(room, LEFT),
        world.issend([RANK], RIGHT),
        world.Isend(long, RIGHT),
    ]
    assert await asyncio.gather(*requests) == [[LEFT], None, None, None]
    assert (room == LEFT).all() and not any(requests)
    assert await requests[0] is None
    assert await world.irecv(source=MPI.PROC_NULL) is None
    await world.Isendrecv(long + 1, RIGHT, recvbuf=room, source=LEFT)
    assert (room == LEFT + 1).all()
    sending = world.isend({"long": long}, RIGHT)
    assert ((await world.mprobe(LEFT).irecv())["long"] == LEFT).all()
    await sending


@in_a_loop
async def test_collectives_and_persistent_requests(world):
    def add(earlier, later, _):
        np.frombuffer(later)[:] += np.frombuffer(earlier)

    operator, totals = MPI.Op.Create(add), [np.zeros(100_000) for _ in range(3)]
    child, duplicating = world.Idup()
    persistent = world.Allreduce_init(np.ones(100_000), totals[2])
    for _ in range(3):
        persistent.Start()
        requests = [
            world.Iallreduce(np.ones(100_000), *pair)
            for pair in zip(totals, (MPI.SUM, operator), strict=False)
        ]
        await asyncio.gather(world.Ibarrier(), persistent, *requests)
        assert all((total == SIZE).all() for total in totals)
    await asyncio.gather(duplicating)
    assert child.allreduce(1) == SIZE
    for resource in (operator, child, persistent):
        resource.Free()


@in_a_loop
async def test_other_tasks_run_and_a_thousand_requests_need_no_thread(world):
    threads = len(os.listdir("/proc/self/task"))
    tasks = [await begun(world.irecv(source=LEFT, tag=tag)) for tag in range(1000)]
    assert len(os.listdir("/proc/self/task")) == threads
    await world.Ibarrier()
    for tag in reversed(range(1000)):
        await world.isend(tag, RIGHT, tag)
    assert await asyncio.gather(*tasks) == list(range(1000))


@in_a_loop
async def test_the_descriptor_wakes_the_loop_without_any_timer(world):
    asyncio.get_running_loop().call_later = lambda *_: None
    for lap in range(200):
        if RANK == 0:
            await world.issend(lap, RIGHT)
        assert await world.irecv(source=LEFT) == lap
        if RANK:
            await world.issend(lap, RIGHT)


@in_a_loop
async def test_errors_arrive_through_it(world):
    task = await begun(world.Irecv(np.zeros(1), LEFT))
    await world.Ibarrier()
    world.Send(np.zeros(2), RIGHT)
    with pytest.raises(MPI.Exception) as caught:
        await task
    assert caught.value.error_class == MPI.ERR_TRUNCATE


@in_a_loop
async def test_two_tasks_cannot_await_one_request(world):
    task = await begun(request := world.irecv(source=RANK))
    with pytest.raises(MPI.Exception, match="completing it"):
        await request
    world.send(5, RANK)
    assert await task == 5


@in_a_loop
async def test_a_receive_that_timed_out_takes_no_message(world):
    with pytest.raises(asyncio.TimeoutError):
        await asyncio.wait_for(world.irecv(source=LEFT), 0.01)
    world.Barrier()
    assert world.sendrecv(RANK, RIGHT, source=LEFT) == LEFT


@in_a_loop
async def test_a_request_can_be_used_again_after_a_cancellation(world):
    async def wait(request):
        return request.wait()

    async def waitall(request):
        return MPI.Request.waitall([request])[0]

    for finish in (asyncio.ensure_future, wait, waitall):
        await cancel(await begun(request := world.irecv(source=LEFT)))
        world.Barrier()
        world.send(RANK, RIGHT)
        assert await finish(request) == LEFT
        world.Barrier()
    await cancel(await begun(request := world.irecv(source=LEFT)))
    request.Cancel()
    request.Wait(status := MPI.Status())
    assert status.Is_cancelled()


@in_a_loop
async def test_messages_that_came_just_before_a_cancellation_keep_their_order(world):
    messages = [None, {"long": np.arange(MIB // 4)}, 2, 3]
    room = bytearray(100)
    tasks = [
        await begun(request)
        for request in (*(world.irecv(source=LEFT) for _ in range(2)), world.Irecv(room, LEFT))
    ]
    world.Barrier()
    for message in messages:
        world.send(message, RIGHT)
    world.probe(LEFT)
    await cancel(*tasks)
    first, long, *rest = (world.recv(source=LEFT) for _ in messages)
    assert (first, long["long"].tolist(), rest) == (None, messages[1]["long"].tolist(), [2, 3])


@in_a_loop
async def test_a_message_that_is_given_back_goes_to_a_receive_that_waits(world):
    first, second = [await begun(world.irecv(source=LEFT, tag=1)) for _ in range(2)]
    world.Barrier()
    world.send("only", RIGHT, 1)
    world.sendrecv(None, RIGHT, 2, source=LEFT, recvtag=2)
    await cancel(first)
    assert await second == "only"


@in_a_loop
async def test_time_outs_at_any_moment_lose_nothing(world):
    async def send_all():
        for number in range(150):
            await world.isend(np.full(number % 3 * 100_000 + 1, number), RIGHT)
            await asyncio.sleep(number % 5 * 2e-4)

    async def receive():
        return await world.irecv(source=LEFT)

    sending, numbers = asyncio.ensure_future(send_all()), []
    while len(numbers) < 150:
        task = asyncio.ensure_future(receive())
        await asyncio.wait([task], timeout=len(numbers) % 3 * 1e-4)
        task.cancel()
        (result,) = await asyncio.gather(task, return_exceptions=True)
        numbers += [] if task.cancelled() else [result[-1]]
    await sending
    assert numbers == list(range(150))


def test_a_receive_that_is_dropped_with_its_loop_takes_no_message(world):
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)
    loop.run_until_complete(begun(world.irecv(source=LEFT)))
    loop.close()
    gc.collect()
    world.Barrier()
    assert world.sendrecv(RANK, RIGHT, source=LEFT) == LEFT


def test_loops_in_several_threads_leave_no_descriptor_behind(world):
    async def exchange(tag):
        received[tag] = [
            (await asyncio.gather(world.irecv(source=LEFT, tag=tag), world.issend(lap, RIGHT, tag)))[0]
            for lap in range(50)
        ]

    def count_eventfds():
        gc.collect()
        with os.scandir("/proc/self/fd") as entries:
            return sum("eventfd" in os.path.realpath(entry) for entry in entries)

    descriptors, received = count_eventfds(), {}
    threads = [threading.Thread(target=asyncio.run, args=(exchange(tag),)) for tag in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert received == {tag: list(range(50)) for tag in range(3)}
    assert count_eventfds() == descriptors
