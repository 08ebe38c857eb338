"""Writing the calls that start a send or a receive.

All ranks' lines are written in one order, in which the program could run with no buffering at all: a call
that blocks is followed at once by whatever its peer must do to release it.
"""

import itertools
import random

import numpy as np

from harness.data import LIMITS, MIB
from harness.programs.model import OBJECT, SHARED_TAGS, Cargo, Operation, Program, private_tag

# The last two: where payloads leave the ring for cells, and where a crossing message may be pulled.
EDGES = (*LIMITS, 224, 256 << 10)
SHAPES = (
    *["array"] * 6,
    *("memoryview", "typed", "counted", "displaced"),
    *("contiguous", "vector", "spaced", "swapped", "bottom"),
)
FORMS = ("blocking", "request", "request", "persistent")


class MessageWriter:
    def __init__(self, seed, size):
        self.random = random.Random(f"{seed} {size}")
        self.program = Program(seed, [[] for _ in range(size)], [0] * size, [0] * size, [0] * size)
        self.numbers = itertools.count(1)
        self.active = []  # Operations with a request to complete.
        self.persistent = []
        self.held = []  # Sends that a matched probe has taken.
        self.blocked_rank = None

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def write(self, rank, line):
        self.program.lines[rank].append(line)

    def signal(self, rank, peers):
        """Nothing that the peers do from here on comes before what the rank has done."""
        for peer in sorted(set(peers) - {rank}):
            self.write(rank, f"signal({peer})")
            self.write(peer, f"await_signal({rank})")

    def new_cargo(self):
        code = self.pick("B", "B", "h", "i", "d", OBJECT, OBJECT)
        item_size = 1 if code == OBJECT else np.dtype(code).itemsize
        if self.chance(0.4):
            return Cargo(code, self.pick(0, 1, self.random.randrange(100)))
        size = MIB + 8 if self.chance(0.02) else self.pick(*EDGES)
        # An RTS takes 32 bytes of its frame.
        return Cargo(code, max(0, (size - self.pick(0, 0, 0, 32)) // item_size + self.pick(-1, 0, 1)))

    def new_tag(self, sender):
        return self.pick(*SHARED_TAGS, private_tag(sender), private_tag(sender))

    def outgoing(self, cargo):
        if cargo.code == OBJECT:
            return f"OutgoingObject({cargo.count}, seed={next(self.numbers)})"
        return f"Outgoing({self.pick(*SHAPES)!r}, {cargo.code!r}, {cargo.count}, seed={next(self.numbers)})"

    def incoming(self, cargo, as_object):
        if cargo.code == OBJECT:
            room = cargo.count + 100
            return f"IncomingObject({room})" if as_object else f"Incoming('bytes', 'B', {room})"
        room = cargo.count + self.pick(0, 0, 1, 1000)
        return f"Incoming({self.pick(*SHAPES, 'triples')!r}, {cargo.code!r}, {room})"

    def pattern(self, receive):
        comm = receive.comm
        has_one_sender = comm.ring_step is not None or receive.tag == private_tag(receive.peer)
        source = "ANY_SOURCE" if has_one_sender and self.chance(0.6) else comm.members.index(receive.peer)
        return f"{source}, {'ANY_TAG' if receive.tag is None else receive.tag}"

    def may_block(self, operation):
        return operation.mode == "b" or operation.peer != operation.rank or operation.find_partner()

    def enter(self, operation):
        operation.enter()
        self.program.routed_sends[operation.rank] += operation.sends and operation.comm.is_routed

    def write_blocking(self, operation, line):
        self.write(operation.rank, line)
        self.enter(operation)
        if not operation.will_complete:
            self.blocked_rank = operation.rank
            self.release(operation)
            self.blocked_rank = None

    def write_request(self, operation, call, is_persistent=False):
        rank, number = operation.rank, operation.number
        self.write(rank, f"r{number} = {call}")
        if operation.cargo.code != OBJECT and self.chance(0.3):
            self.write(rank, f"p{number}.free_datatype()")
        if is_persistent:
            self.persistent.append(operation)
            self.start([operation])
        else:
            self.enter(operation)
            self.active.append(operation)

    def start(self, operations):
        """They are of one rank. MPI starts a list in any order, so no two may compete for a match."""
        rank = operations[0].rank
        for operation in operations:
            if operation.sends:
                self.write(rank, f"p{operation.number}.fill(seed={next(self.numbers)})")
            self.enter(operation)
            self.active.append(operation)
        names = ", ".join(f"r{operation.number}" for operation in operations)
        alone = len(operations) == 1 and self.chance(0.6)
        self.write(rank, f"{names}.Start()" if alone else f"MPI.Prequest.Startall([{names}])")

    def send(self, comm, rank, peer, tag, cargo=None, forms=FORMS):
        send = Operation(comm, rank, peer, True, tag, next(self.numbers))
        partner = send.find_partner()
        send.cargo = partner.cargo if partner else cargo or self.new_cargo()
        is_object = send.cargo.code == OBJECT
        may_be_ready = partner and peer != self.blocked_rank and not is_object
        send.mode = self.pick("", "", "", "s", "s", "b", "r" if may_be_ready else "")
        if send.mode == "r":
            self.signal(peer, [rank])
        form, parcel = self.pick(*forms), f"p{send.number}"
        spell = str.lower if is_object else str.capitalize
        arguments = f"({parcel}.content, {comm.members.index(peer)}, {tag})"
        self.write(rank, f"{parcel} = {self.outgoing(send.cargo)}")
        if form == "blocking" and self.may_block(send):
            self.write_blocking(send, f"{comm.name}.{spell(send.mode + 'send')}{arguments}; {parcel}.spoil()")
        elif form == "persistent" and not is_object:
            self.write_request(send, f"{comm.name}.{spell(send.mode + 'send_init')}{arguments}", True)
        else:
            self.write_request(send, f"{comm.name}.{spell('i' + send.mode + 'send')}{arguments}")

    def receive(self, comm, rank, peer, tag, cargo=None, forms=FORMS):
        receive = Operation(comm, rank, peer, False, tag, next(self.numbers))
        partner = receive.find_partner()
        receive.cargo = partner.cargo if partner else cargo or self.new_cargo()
        as_object = receive.cargo.code == OBJECT and self.chance(0.8)
        form, parcel = self.pick(*forms), f"p{receive.number}"
        if partner and self.chance(0.25):
            call = self.pick("Probe", "probe", "Iprobe", "iprobe")
            self.write(rank, f"probe({comm.name}.{call}, {self.pattern(receive)})")
        if partner and self.chance(0.25):
            self.take(receive, partner, as_object)
            return
        self.write(rank, f"{parcel} = {self.incoming(receive.cargo, as_object)}")
        pattern = self.pattern(receive)
        if form == "blocking" and self.may_block(receive):
            call = f"{comm.name}.recv, None" if as_object else f"{comm.name}.Recv, {parcel}.content"
            self.write_blocking(receive, f"receive({parcel}, {call}, {pattern})")
        elif form == "persistent" and not as_object:
            self.write_request(receive, f"{comm.name}.Recv_init({parcel}.content, {pattern})", True)
        else:
            self.write_request(
                receive, f"{comm.name}.{'i' if as_object else 'I'}recv({parcel}.content, {pattern})"
            )

    def take(self, receive, send, as_object):
        comm, spell = receive.comm, str.lower if as_object else str.capitalize
        call = self.pick(
            f"{comm.name}.{spell(self.pick('mprobe', 'improbe'))}",
            f"MPI.Message.{spell(self.pick('probe', 'iprobe'))}, {comm.name}",
        )
        self.write(receive.rank, f"p{receive.number} = {self.incoming(receive.cargo, as_object)}")
        self.write(receive.rank, f"m{receive.number} = probe({call}, {self.pattern(receive)})")
        receive.mode = OBJECT if as_object else ""
        comm.unmatched.remove(send)
        send.taker = receive
        self.held.append(send)

    def receive_held(self, send):
        receive, send.taker = send.taker, None
        self.held.remove(send)
        send.is_matched = receive.is_matched = True
        message, parcel = f"m{receive.number}", f"p{receive.number}"
        if self.chance(0.5):
            call = f"{message}.recv" if receive.mode == OBJECT else f"{message}.Recv, {parcel}.content"
            self.write(receive.rank, f"receive({parcel}, {call}); see(bool({message}))")
        else:
            call = f"{message}.irecv()" if receive.mode == OBJECT else f"{message}.Irecv({parcel}.content)"
            self.write(receive.rank, f"r{receive.number} = {call}; see(bool({message}))")
            self.active.append(receive)

    def release(self, operation):
        """Have the peer do what it takes to match the operation. It may match earlier ones first."""
        comm, rank, peer, tag = operation.comm, operation.peer, operation.rank, operation.tag
        while not operation.is_matched:
            if operation.taker:
                self.receive_held(operation)
            elif operation.sends:
                self.receive(comm, rank, peer, self.pick(tag, tag, None))
            else:
                self.send(comm, rank, peer, self.new_tag(rank) if tag is None else tag)

    def drain(self, comm):
        while comm.unmatched:
            self.release(comm.unmatched[0])
