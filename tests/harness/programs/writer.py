"""Writing a whole program: a random series of steps, then whatever it takes to leave nothing pending."""

from harness.programs.messages import SHAPES, MessageWriter
from harness.programs.model import OBJECT, SHARED_TAGS, Cargo, Communicator, Operation

STEPS = 70
CROWD_TAG = 7
LONGEST_LIST = 50  # With 66, MPICH 5.0's Testall has left a persistent request active.
COLLECTIVES = (
    "barrier",
    "bcast",
    "reduce",
    "allreduce",
    "gather",
    "scatter",
    "allgather",
    "alltoall",
    "scan",
)


class Writer(MessageWriter):
    def __init__(self, seed, size):
        super().__init__(seed, size)
        self.ranks = range(size)
        self.comms = [
            Communicator("world", list(self.ranks), True),
            Communicator("native", list(self.ranks), False),
            *(Communicator("alone", [rank], True, ring_step=0) for rank in self.ranks),
        ]
        self.spent = [[] for _ in self.ranks]  # Numbers of each rank's requests that have become null.

    def pick_comm(self):
        comms = [comm for comm in self.comms if not comm.is_freed]
        return self.random.choices(comms, [len(comm.members) ** 2 * (1 + comm.is_routed) for comm in comms])[
            0
        ]

    def pick_route(self):
        comm = self.pick_comm()
        source = self.pick(*comm.members)
        step = self.pick(1, *range(len(comm.members))) if comm.ring_step is None else comm.ring_step
        return comm, source, comm.ahead_of(source, step)

    def pick_some(self, candidates, most):
        return self.random.sample(candidates, self.random.randint(0, min(most, len(candidates))))

    def active_on(self, rank):
        return [operation for operation in self.active if operation.rank == rank]

    def inactive_on(self, rank):
        return [each for each in self.persistent if each.rank == rank and each not in self.active]

    def may_peek_at(self, operations):
        """MPICH 5.0's Get_status loses the status of a persistent request, so it is no reference there."""
        return self.chance(0.4) and not set(operations) & set(self.persistent)

    def retire(self, operation):
        self.active.remove(operation)
        if operation not in self.persistent:
            self.spent[operation.rank].append(operation.number)

    def step_send(self, route=None, **options):
        comm, source, dest = route or self.pick_route()
        self.send(comm, source, dest, self.new_tag(source), **options)

    def step_receive(self, route=None, **options):
        comm, source, dest = route or self.pick_route()
        self.receive(comm, dest, source, None if self.chance(0.3) else self.new_tag(source), **options)

    def step_burst(self):
        """Enough, at times, to fill a ring."""
        step, route = self.pick(self.step_send, self.step_receive), self.pick_route()
        for _ in range(self.pick(12, 12, 45)):
            step(route, cargo=Cargo("B", self.pick(8, 220, 220, 600)), forms=["request"])

    def step_crowd(self):
        """Matching behind a queue of others, which the matcher searches by its indexes."""
        comm, source, dest = route = self.pick_route()
        options = {"cargo": Cargo("B", 8), "forms": ["request"]}
        sides = [(self.send, self.step_send, source, dest), (self.receive, self.step_receive, dest, source)]
        self.random.shuffle(sides)
        (start, first_step, rank, peer), (_, second_step, _, _) = sides
        for _ in range(10):
            start(comm, rank, peer, CROWD_TAG, **options)
        for _ in range(8):
            first_step(route, **options)
        self.signal(rank, [peer])
        for _ in range(8):
            second_step(route, **options)

    def step_restart(self):
        chosen = {}
        for operation in self.pick_some(self.inactive_on(self.pick(*self.ranks)), 6):
            comm, partner = operation.comm, operation.find_partner()
            # A buffered send completes before it has matched, and the model has one entry for it.
            is_pending = operation in comm.unmatched or operation in self.held
            fits = partner is None or partner.cargo == operation.cargo
            if fits and not is_pending and not comm.is_freed and operation.mode != "r":
                chosen[comm, operation.peer, operation.sends and operation.peer != operation.rank] = operation
        if chosen:
            self.start(list(chosen.values()))

    def step_complete_one(self):
        if not self.active:
            return
        operation = self.pick(*self.active)
        rank, request = operation.rank, f"r{operation.number}"
        if operation.cannot_complete and self.chance(0.5):
            self.write(rank, f"see({request}.{self.pick('Test', 'test', 'Get_status')}())")
            self.signal(rank, [operation.peer])
            return
        if not operation.will_complete:
            self.release(operation)
        if self.may_peek_at([operation]):
            self.write(rank, f"complete({request}.Get_status, p{operation.number})")
            if not operation.sends and not operation.is_compound and self.chance(0.5):
                self.write(rank, f"{request}.Cancel()")  # Too late.
        self.write(
            rank, f"complete({request}.{self.pick('Wait', 'wait', 'Test', 'test')}, p{operation.number})"
        )
        self.retire(operation)

    def step_complete_many(self):
        rank = self.pick(*self.ranks)
        due = self.pick_some(self.active_on(rank), 8)
        for operation in due:
            if not operation.will_complete:
                self.release(operation)
        stuck = [each for each in self.active_on(rank) if each.cannot_complete]
        self.complete(rank, due, self.pick_some(stuck, 3))

    def complete(self, rank, due, stuck):
        """The list also holds null and inactive requests, and `stuck` ones that nothing can match yet."""
        numbers = [each.number for each in (*due, *stuck, *self.pick_some(self.inactive_on(rank), 2))]
        names = [f"r{number}" for number in numbers + self.pick_some(self.spent[rank], 2)]
        names += ["MPI.REQUEST_NULL"] * self.chance(0.3)
        self.random.shuffle(names)
        requests = f"[{', '.join(names)}]"
        parcels = ", ".join(f"{names.index(f'r{each.number}')}: p{each.number}" for each in due)
        spell = self.pick(str.lower, str.capitalize)
        amounts = ("any", "some") if stuck else ("any", "some", "all", "all")
        if stuck:
            self.write(rank, f"see(MPI.Request.{spell('testall')}({requests}))")
        if due and self.may_peek_at(due):
            self.write(
                rank, f"peek({spell('get_status_' + self.pick(*amounts))!r}, {requests}, {{{parcels}}})"
            )
        call = spell(self.pick("wait", "test") + self.pick(*amounts))
        if due:
            self.write(rank, f"complete_list({call!r}, {requests}, {{{parcels}}})")
        call = spell(self.pick("test", "test" if stuck else "wait") + self.pick("any", "some", "all"))
        self.write(rank, f"see(MPI.Request.{call}({requests}))")
        self.signal(rank, [each.peer for each in stuck])
        for operation in due:
            self.retire(operation)

    def step_cancel(self):
        for operation in self.pick_some([each for each in self.active if each.cannot_complete], 2):
            if not operation.sends:
                operation.comm.unmatched.remove(operation)
                self.write(operation.rank, f"r{operation.number}.{self.pick('Cancel', 'cancel')}()")
                self.complete(operation.rank, [operation], [])
                self.signal(operation.rank, [operation.peer])

    def step_free(self):
        """A send that is under way, or a persistent request at rest."""
        rank = self.pick(*self.ranks)
        sends = [each for each in self.active_on(rank) if each.sends]
        for operation in self.pick_some(sends + self.inactive_on(rank), 1):
            self.write(rank, f"r{operation.number}.Free()")
            if operation.cargo.code != OBJECT:  # mpi4py frees the pickle if the request is used again.
                self.spent[rank].append(operation.number)
            for operations in (self.active, self.persistent):
                if operation in operations:
                    operations.remove(operation)

    def step_probe_in_vain(self):
        comm, source, dest = self.pick_route()
        receive = Operation(comm, dest, source, False, self.pick(None, self.new_tag(source)), 0)
        if not receive.find_partner():
            call = self.pick("Iprobe", "iprobe", "Improbe", "improbe")
            self.write(dest, f"see({comm.name}.{call}({self.pattern(receive)}))")
            self.signal(dest, [source])

    def step_nobody(self):
        comm, rank, _ = self.pick_route()
        cargo = self.new_cargo()
        spell = str.lower if cargo.code == OBJECT else str.capitalize
        send, receive = (
            Operation(comm, rank, rank, sends, 0, next(self.numbers), cargo) for sends in (True, False)
        )
        send.is_matched = receive.is_matched = True
        self.active += [send, receive]
        sent, received = f"p{send.number}", f"p{receive.number}"
        call = spell(self.pick("isend", "issend", "ibsend"))
        self.write(rank, f"{sent}, {received} = {self.outgoing(cargo)}, {self.incoming(cargo, True)}")
        self.write(rank, f"r{send.number} = {comm.name}.{call}({sent}.content, PROC_NULL, 1)")
        self.write(
            rank, f"r{receive.number} = {comm.name}.{spell('irecv')}({received}.content, PROC_NULL, 1)"
        )
        self.write(rank, f"probe({comm.name}.{self.pick('Probe', 'iprobe')}, PROC_NULL, ANY_TAG)")

    def step_shift(self):
        """Every member sends and receives in one call, round a ring or along a line."""
        comm, cargo, tag = self.pick_comm(), self.new_cargo(), self.pick(*SHARED_TAGS)
        self.drain(comm)
        size, is_line = len(comm.members), self.chance(0.3)
        step = self.random.randrange(size) if comm.ring_step is None else comm.ring_step
        for place, rank in enumerate(comm.members):
            dest = "PROC_NULL" if is_line and place + step >= size else (place + step) % size
            source = "PROC_NULL" if is_line and place < step else (place - step) % size
            self.program.routed_sends[rank] += comm.is_routed and dest != "PROC_NULL"
            self.trade(comm, rank, cargo, f"{dest}, {tag}", f"{source}, {self.pick(tag, 'ANY_TAG')}")

    def trade(self, comm, rank, cargo, to, pattern):
        number = next(self.numbers)
        sent, got = f"sent{number}", f"got{number}"
        blocks = self.chance(0.6)
        if cargo.code != OBJECT and self.chance(0.4):
            # MPICH 5.0's Isendrecv_replace garbles a datatype with gaps.
            shape = self.pick(*SHAPES) if blocks else "array"
            self.write(rank, f"{got} = Replaced({shape!r}, {cargo.code!r}, {cargo.count}, seed={number})")
            name, arguments = "sendrecv_replace", f"{got}.content, {to}, {pattern}"
        else:
            self.write(rank, f"{sent}, {got} = {self.outgoing(cargo)}, {self.incoming(cargo, True)}")
            landing = None if cargo.code == OBJECT else f"{got}.content"
            name, arguments = "sendrecv", f"{sent}.content, {to}, {landing}, {pattern}"
        if cargo.code == OBJECT:
            self.write(rank, f"receive({got}, {comm.name}.{name}, {arguments})")
        elif blocks:
            self.write(rank, f"receive({got}, {comm.name}.{name.capitalize()}, {arguments})")
        else:
            self.start_compound(comm, rank, f"I{name}({arguments})", got)

    def start_compound(self, comm, rank, call, buffers=""):
        """All that it needs of other ranks is written in the same step."""
        number = next(self.numbers)
        self.write(rank, f"r{number}, p{number} = {comm.name}.{call}, WithoutStatus({buffers})")
        self.active.append(Operation(comm, rank, rank, False, 0, number, is_matched=True, is_compound=True))

    def step_ibarrier(self):
        comm = self.pick_comm()
        for rank in comm.members:
            self.start_compound(comm, rank, "Ibarrier()")
            self.program.routed_collectives[rank] += comm.is_routed
            self.program.barrier_sends[rank] += comm.is_routed * (len(comm.members) - 1)

    def step_funnel(self):
        """The one race that is run: for a root's ANY_SOURCE. Only each sender's own order is observed."""
        comm, cargo = self.pick_comm(), self.new_cargo()
        if comm.ring_step is not None:
            return
        self.drain(comm)
        root, total = self.pick(*comm.members), 0
        senders = [rank for rank in comm.members if rank != root]
        spell = str.lower if cargo.code == OBJECT else str.capitalize
        for rank in senders:
            for tag in self.random.choices(SHARED_TAGS, k=self.pick(0, 1, 3)):
                call = f"{comm.name}.{spell(self.pick('send', 'ssend'))}"
                self.write(rank, f"sent = {self.outgoing(cargo)}")
                self.write(rank, f"{call}(sent.content, {comm.members.index(root)}, {tag})")
                self.program.routed_sends[rank] += comm.is_routed
                total += 1
        self.write(root, f"receive_from_all({comm.name}, {total}, lambda: {self.incoming(cargo, True)})")
        self.signal(root, senders)

    def step_collective(self):
        comm, cargo = self.pick_comm(), self.new_cargo()
        if len(comm.members) == 1:
            self.drain(comm)  # MPICH's own Alltoall can hang there while a receive is pending.
        name, root = self.pick(*COLLECTIVES), self.random.randrange(len(comm.members))
        is_always_ours = name == "barrier" or cargo.code == OBJECT or cargo.count < 1 << 16  # Under 1 MiB.
        arguments = f"root={root}, seed={next(self.numbers)}, count={min(cargo.count, 70_000)}"
        if cargo.code == OBJECT:
            call = f"with_objects({comm.name}, {name!r}, {arguments})"
        else:
            options = f"code={cargo.code!r}, op=MPI.{self.pick('SUM', 'MAX')}, in_place={self.chance(0.3)}"
            call = f"with_buffers({comm.name}, {name.title()!r}, {arguments}, {options})"
        for rank in comm.members:
            self.write(rank, f"with collective(): see({call})")
            self.program.routed_collectives[rank] += comm.is_routed and is_always_ours

    def step_child(self):
        parent, name = self.pick_comm(), f"comm{next(self.numbers)}"
        splits = self.chance(0.6)
        colours = {
            rank: self.pick(0, 0, 0, 0, 1, "MPI.UNDEFINED") if splits else 0 for rank in parent.members
        }
        keys = {rank: self.pick(0, 1, 2) * splits for rank in parent.members}
        for rank in parent.members:
            call = f"Split({colours[rank]}, {keys[rank]})" if splits else "Dup()"
            self.write(rank, f"with collective(): {name} = {parent.name}.{call}")
            self.write(rank, f"see({name} and ({name}.rank, {name}.size) or None)")
        for colour in (0, 1):
            members = sorted((rank for rank in parent.members if colours[rank] == colour), key=keys.get)
            if members:
                ring_step = self.pick(None, self.random.randrange(len(members)))
                self.comms.append(Communicator(name, members, parent.is_routed, ring_step))

    def free_comm(self, comm):
        """Its operations may still be under way."""
        if comm.name.startswith("comm") and not comm.is_freed:
            self.drain(comm)
            comm.is_freed = True
            for rank in comm.members:
                self.write(rank, f"with collective(): {comm.name}.Free()")

    def step_free_comm(self):
        self.free_comm(self.pick_comm())

    def step_pause(self):
        """Long enough for the peers to fall asleep, and for helper threads to step in."""
        self.write(self.pick(*self.ranks), "sleep(0.002)")

    def wind_up(self):
        for comm in self.comms:
            self.drain(comm)
        while self.held:
            self.receive_held(self.held[0])
        for rank in self.ranks:
            while due := self.active_on(rank)[:LONGEST_LIST]:
                self.complete(rank, due, [])
        for operation in self.persistent:
            self.write(operation.rank, f"r{operation.number}.Free()")
        for comm in self.comms:
            self.free_comm(comm)


WEIGHTS = {
    Writer.step_send: 20,
    Writer.step_receive: 20,
    Writer.step_burst: 1,
    Writer.step_crowd: 1,
    Writer.step_restart: 12,
    Writer.step_complete_one: 10,
    Writer.step_complete_many: 12,
    Writer.step_cancel: 3,
    Writer.step_free: 2,
    Writer.step_probe_in_vain: 2,
    Writer.step_nobody: 1,
    Writer.step_shift: 2,
    Writer.step_funnel: 1,
    Writer.step_collective: 5,
    Writer.step_ibarrier: 1,
    Writer.step_child: 2,
    Writer.step_free_comm: 1,
    Writer.step_pause: 2,
}


def write_program(seed, size):
    writer = Writer(seed, size)
    for step in writer.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS):
        step(writer)
    writer.wind_up()
    return writer.program
