"""What the profile in `stats()` says of calls: their sites, bytes, kinds of time, and who served them."""

import inspect
import pickle
import sys
import threading
import time

import numpy as np
import pytest
from harness import Layout

import ompi_py
from ompi_py import MPI

LAYOUTS = [
    Layout(2, profile="on"),
    Layout(2, profile="on", btl_shm_single_copy="always"),
    Layout(3, profile="on", ranks_per_node=2),
    Layout(2, profile="on", pml="csum", ranks_per_node=1),
]
PARTS = "late_peer_seconds", "pickling_seconds", "moving_seconds", "native_seconds"
DELAY = 0.4
LONG = 48 << 20
pytestmark = pytest.mark.filterwarnings("ignore:ompi-py.*is not checked")


class Measured:
    """The figures of the calls that this file makes in a `with` block, by method."""

    def __enter__(self):
        self.before = ompi_py.stats()["profile"]
        return self

    def __exit__(self, *exception):
        self.after = ompi_py.stats()["profile"]

    def __getitem__(self, call):
        def total(profile, name):
            return sum(site[name] for site in profile["sites"] if site["call"] == call)

        names = "calls", "native_calls", "bytes", "seconds", *PARTS
        return {name: total(self.after, name) - total(self.before, name) for name in names}

    def largest_part(self, call):
        return max(PARTS, key=self[call].get).removesuffix("_seconds")

    def reasons(self):
        old = {(each["call"], each["reason"]): each["calls"] for each in self.before["native"]}
        new = {(each["call"], each["reason"]): each["calls"] for each in self.after["native"]}
        return {call: reason for (call, reason), calls in new.items() if calls > old.get((call, reason), 0)}


def sites_in(file):
    return [site for site in ompi_py.stats()["profile"]["sites"] if site["file"] == file]


def test_a_site_is_the_callers_line_and_the_method(world):
    for _ in range(3):
        world.Barrier()
    line = inspect.currentframe().f_lineno - 1
    (site,) = [site for site in sites_in(__file__) if site["line"] == line]
    assert (site["call"], site["calls"], site["native_calls"], site["bytes"]) == ("Barrier", 3, 0, 0)
    assert site["seconds"] == pytest.approx(sum(site[name] for name in PARTS))


def test_our_own_calls_are_not_the_programs(world):
    ompi_py.accelerate(ompi_py.native(world)).Free()
    assert not [site for site in ompi_py.stats()["profile"]["sites"] if "/ompi_py/" in site["file"]]


def test_bytes_are_those_of_the_message_and_count_once(world):
    right, left = (world.rank + 1) % world.size, (world.rank - 1) % world.size
    short, room = np.zeros(10), np.zeros(1000)
    with Measured() as measured:
        world.Sendrecv(short, right, recvbuf=room, source=left)
        MPI.Request.Waitall([world.Irecv(room, left), world.Isend([room.copy(), 20, MPI.DOUBLE], right)])
        world.sendrecv(list(range(100)), right, source=left)
        world.Allreduce(short, room[:10])
        world.Send(short, MPI.PROC_NULL)
    assert [measured[call]["bytes"] for call in ("Sendrecv", "Irecv", "Isend", "Waitall")] == [
        80,
        0,
        160,
        160,
    ]
    assert measured["sendrecv"]["bytes"] == len(MPI.pickle.dumps(list(range(100))))
    assert (measured["Allreduce"]["bytes"], measured["Send"]["bytes"]) == (80, 0)


def test_methods_of_requests_and_messages_are_seen_once_however_they_are_reached(world):
    data = np.zeros(4)
    with Measured() as measured:
        world.Isend(data, world.rank).Wait()
        world.Mprobe(world.rank).Recv(data)
        request = world.Send_init(data, world.rank)
        MPI.Prequest.Startall([request])
        MPI.Request.Wait(request)
        MPI.Message.Probe(world, world.rank).Irecv(data).wait()
        request.free()
    calls = "Wait", "Mprobe", "Message.Recv", "Startall", "Message.Probe", "wait", "free", "Free"
    assert [measured[call]["calls"] for call in calls] == [2, 1, 1, 1, 1, 1, 1, 0]
    assert (measured["Message.Recv"]["bytes"], measured["Startall"]["bytes"]) == (32, 32)
    assert measured.reasons() == {}


def poll(world):
    while not world.Iprobe(1):
        pass
    world.recv(source=1)


WAITS = {
    "Recv": (lambda world: world.Recv(np.empty(1), 1), lambda world: world.Send(np.ones(1), 0)),
    "recv": (lambda world: world.recv(source=1), lambda world: world.send(None, 0)),
    "Send": (lambda world: world.Send(np.zeros(1 << 17), 1), lambda world: world.Recv(np.empty(1 << 17), 0)),
    "Waitany": (lambda world: MPI.Request.Waitany([world.irecv(source=1)]), lambda world: world.send(1, 0)),
    "Iprobe": (poll, lambda world: world.send(None, 0)),
}
COLLECTIVES = {
    "Barrier": lambda world: world.Barrier(),
    "Allreduce": lambda world: world.Allreduce(MPI.IN_PLACE, np.zeros(400)),
    "allgather": lambda world: world.allgather(0),
}


@pytest.mark.parametrize("call", [*WAITS, *COLLECTIVES])
def test_waiting_for_a_rank_that_has_not_come_is_told_apart(world, call):
    early, late = WAITS.get(call) or (COLLECTIVES[call],) * 2
    world.Barrier()
    with Measured() as measured:
        if world.rank == 1:
            time.sleep(DELAY)
            late(world)
        elif world.rank == 0 or call in COLLECTIVES:
            early(world)
    if world.rank == 0:
        assert measured.largest_part(call) == "late_peer"


@pytest.mark.parametrize("waits", ["Wait", "Waitany"])
def test_a_long_transfer_that_has_matched_is_moving_on_both_sides(world, waits):
    """The short exchange that follows it proves the match, so neither side is late."""
    if world.rank > 1:
        return
    data, peer = np.ones(LONG, np.uint8), 1 - world.rank
    with Measured() as measured:
        request = world.Irecv(data, 0, tag=1) if world.rank else world.Isend(data, 1, tag=1)
        for _ in range(2):
            world.sendrecv(None, peer, source=peer, recvtag=0)
        request.Wait() if waits == "Wait" else MPI.Request.Waitany([request])
    assert measured[waits]["late_peer_seconds"] == 0 < measured[waits]["moving_seconds"]


class SlowToPickle:
    def __reduce__(self):
        time.sleep(DELAY / 4)
        return time.sleep, (DELAY / 4,)


def test_pickling_is_told_apart_in_both_directions(world):
    with Measured() as measured:
        request = world.isend(SlowToPickle(), world.rank)
        world.recv(source=world.rank)
        request.wait()
    assert measured["isend"]["pickling_seconds"] >= DELAY / 4 <= measured["recv"]["pickling_seconds"]


def test_a_call_that_raises_is_counted_and_leaves_the_next_alone(world):
    with Measured() as measured:
        with pytest.raises(MPI.Exception):
            world.Send(np.zeros(1), world.size)
        world.Barrier()
    assert (measured["Send"]["calls"], measured["Barrier"]["calls"]) == (1, 1)
    assert not any(site["unfinished_calls"] for site in measured.after["sites"])


def test_calls_inside_a_call_belong_to_it(world):
    def add(one, other):
        MPI.COMM_SELF.allgather(0)
        return one + other

    with Measured() as measured:
        assert world.allreduce(1, add) == world.size
    assert (measured["allreduce"]["calls"], measured["allgather"]["calls"]) == (1, 0)


def test_native_calls_are_seen_with_their_reasons(world, native, layout, tmp_path):
    data = np.zeros(6)
    half = world.Split(world.rank > 0)
    bridge = half.Create_intercomm(0, world, 0 if world.rank else 1)
    window = MPI.Win.Allocate(data.nbytes, comm=world)
    file = MPI.File.Open(MPI.COMM_SELF, str(tmp_path / f"{world.rank}"), MPI.MODE_CREATE | MPI.MODE_WRONLY)
    operator = MPI.Op.Create(lambda *_: None)
    with Measured() as measured:
        native.Bcast([data, 2, MPI.DOUBLE])
        bridge.allgather(None)
        world.Iallreduce(MPI.IN_PLACE, data).Wait()
        MPI.Request.Waitall([native.Ibarrier()])
        world.Allreduce(MPI.IN_PLACE, data, op=operator)
        world.Alltoall(MPI.IN_PLACE, np.zeros(world.size << 17))
        window.Fence()
        window.Put(origin=data, target_rank=0) if world.rank == 1 else None
        window.Fence()
        file.Write(b"four")
    for resource in (half, bridge, window, file, operator):
        resource.free()
    reasons = measured.reasons()
    expected = {
        "Bcast": "the communicator is not accelerated",
        "Ibarrier": "the communicator is not accelerated",
        "allgather": "left to MPI: collectives between groups, and other jobs",
        "Waitall": "the requests or messages are native",
        **dict.fromkeys(["Win.Fence", "Win.Put"][: 1 + (world.rank == 1)], "left to MPI: windows"),
        "File.Write": "left to MPI: files",
    }
    if "ranks_per_node" in layout.mca and not layout.is_checked:
        expected["Alltoall"] = "MPI is chosen for this size, or by the parameter coll"
    assert reasons == expected
    assert [measured[call]["bytes"] for call in ("Bcast", "Iallreduce", "File.Write")] == [16, 48, 4]
    assert measured["Win.Put"]["bytes"] == 48 * (world.rank == 1)
    assert measured.largest_part("Bcast") == "native"


def test_threads_that_wait_together_count_once_in_the_ranks_share(world):
    def unfinished():
        return sum(site["unfinished_calls"] for site in sites_in(__file__))

    threads = [threading.Thread(target=lambda: world.recv(source=world.rank)) for _ in range(3)]
    with Measured() as measured:
        for thread in threads:
            thread.start()
        while unfinished() < 3:
            time.sleep(0.001)
        time.sleep(DELAY / 4)
        for _ in threads:
            world.send(None, world.rank)
        for thread in threads:
            thread.join()
    wall, communication = (
        measured.after[name] - measured.before[name] for name in ("wall_seconds", "communication_seconds")
    )
    assert DELAY / 4 <= communication <= wall
    assert measured["recv"]["seconds"] >= communication + 2 * DELAY / 4 - measured["send"]["seconds"]


def test_sleeping_between_polls_is_not_computing(world):
    with Measured() as measured:
        for _ in range(3):
            world.iprobe(world.rank)
            time.sleep(0.02)
    assert measured.after["between_polls_seconds"] - measured.before["between_polls_seconds"] >= 0.04


def test_working_between_polls_is_computing(world):
    with Measured() as measured:
        for _ in range(3):
            world.iprobe(world.rank)
            until = time.thread_time() + 0.02
            while time.thread_time() < until:
                pass
        world.iprobe(world.rank)
    computing = [
        sum(site["computing_before_seconds"] for site in profile["sites"] if site["call"] == "iprobe")
        for profile in (measured.before, measured.after)
    ]
    assert computing[1] - computing[0] >= 0.055


@pytest.mark.parametrize("is_native", [False, True])
def test_a_collectives_bytes_are_this_ranks_part_however_it_is_spelled(world, native, is_native):
    comm, room = native if is_native else world, np.zeros(1000)
    ones, places = [1] * world.size, list(range(world.size))
    with Measured() as measured:
        for spec in room[:1], [room, 1], [room, 1, "d"], [room, (1, 5), MPI.DOUBLE], [room[:1], MPI.DOUBLE]:
            comm.Bcast(spec)
        comm.Allgather(np.zeros(1), room[: world.size])
        comm.Gatherv(np.zeros(1), [room, ones, places, MPI.DOUBLE])
        comm.Alltoall(np.zeros(world.size), room[: world.size])
        comm.Alltoallv([np.zeros(9), (ones, places)], [room, ones, places, MPI.DOUBLE])
    sizes = [measured[call]["bytes"] for call in ("Bcast", "Allgather", "Gatherv", "Alltoall", "Alltoallv")]
    assert sizes == [5 * 8, 8, 8, 8 * world.size, 8 * world.size]


def test_measured_methods_still_look_like_mpi4pys(world):
    assert MPI.Comm.Send.__name__ == "Send"
    assert "Blocking send" in MPI.Comm.Send.__doc__
    assert pickle.loads(pickle.dumps(MPI.Comm.Send)) is MPI.Comm.Send


def test_generated_code_cannot_make_the_table_grow_for_good(world):
    """It comes last, since it fills the table."""
    with Measured() as measured:
        for number in range(17_000):
            exec(compile("probe()", f"<{number}>", "exec"), {"probe": MPI.COMM_SELF.Iprobe})
    assert measured["Iprobe"]["calls"] == 17_000
    assert len(measured.after["sites"]) < 16_400
    assert sites_in("")[0]["calls"] > 600
    code = compile("probe()", "<late>", "exec")
    references = sys.getrefcount(code)
    exec(code, {"probe": MPI.COMM_SELF.Iprobe})
    assert sys.getrefcount(code) == references
