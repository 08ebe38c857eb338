"""The target of spml am checks each access itself. Run as a program, this file is the job that tries them."""

import json
import sys
from pathlib import Path

import pytest
from harness import run_python
from harness.data import EAGER_LIMIT, KIB, noise

pytestmark = pytest.mark.unit

HEAP = 512 * KIB
WRAP = 2**64
# An operation, and the bytes that it touches. Each of these sizes travels in another way.
OPERATIONS = [
    *((verb, size) for verb in ("put", "get") for size in (16, EAGER_LIMIT, 200 * KIB)),
    *((verb, width) for verb in ("add", "fetch_add") for width in (4, 8)),
    *((verb, 40) for verb in ("iput", "iget", "add_at", "small_put", "small_get")),
]
# By a strided operation's size: its packed bytes, run and stride. Only the first makes sense.
PATTERNS = {40: (24, 8, 16), 41: (24, 0, 16), 42: (24, 8, 4), 43: (20, 8, 16)}
# By the bytes that a batch claims: its words' width and offsets. Only the first makes sense.
BATCHES = {40: (8, [0, 32]), 48: (8, [48, WRAP - 8]), 56: (8, [4]), 44: (8, [40]), 32: (2, [0])}
# From the true key, the region's size and the operation's: the key and offset to send.
FAULTS = {
    "wrong_key": lambda key, end, size: (key ^ 1 << 16, end - HEAP),
    "no_such_segment": lambda key, end, size: (key + 1, end - HEAP),
    "at_the_end": lambda key, end, size: (key, end),
    "one_byte_over": lambda key, end, size: (key, end - size + 1),
    "far_past_the_end": lambda key, end, size: (key, 2**32 + end - HEAP),
    "sum_wraps": lambda key, end, size: (key, WRAP - size),
}
BAD = {
    f"{verb}-{size}-{name}": (verb, size, fault)
    for verb, size in OPERATIONS
    for name, fault in FAULTS.items()
}
BAD["get-length_wraps"] = ("get", WRAP - 8, lambda key, end, size: (key, 64))
for verb in ("add", "fetch_add"):
    for width in (4, 8):
        BAD[f"{verb}-{width}-misaligned"] = (verb, width, lambda key, end, size: (key, end - 64 + size // 2))
    for width in (2, 16):
        BAD[f"{verb}-{width}-no_such_width"] = (verb, width, lambda key, end, size: (key, end - 64))
for verb in ("iput", "iget"):
    for size, name in ((41, "empty_runs"), (42, "runs_overlap"), (43, "half_a_run")):
        BAD[f"{verb}-{name}"] = (verb, size, lambda key, end, size: (key, end - 64))
for size, name in ((48, "outside_its_claim"), (56, "misaligned"), (44, "half_a_word"), (32, "no_such_width")):
    BAD[f"add_at-{name}"] = ("add_at", size, lambda key, end, size: (key, end - 128))
GOOD = {f"{verb}-{size}": (verb, size, lambda key, end, size: (key, end - size)) for verb, size in OPERATIONS}


@pytest.fixture(scope="module")
def reports(build_probe):
    """For each case, what the origin and the target saw."""
    probes = build_probe(Path(__file__).with_name("am_probe.pyx"))
    result = run_python([__file__, probes], mca={"ranks_per_node": 1, "memheap_size": HEAP}).check()
    origin, target = map(json.loads, result.stdout)
    return {name: origin[name] | target[name] for name in origin}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_access_is_refused_and_the_link_stays_usable(reports, name):
    report = reports[name]
    assert "on PE 0: the target refused an access" in report["error"]
    assert report["changed"] is None
    assert not report["data_came_back"]
    assert report["link_works"]


@pytest.mark.parametrize("name", GOOD)
def test_the_last_bytes_of_the_region_can_be_reached(reports, name):
    verb, size, _ = GOOD[name]
    report = reports[name]
    assert report["error"] == ""
    assert report["changed"] == (None if verb.endswith("get") else [-size, -1])
    assert report["data_came_back"] == (verb.endswith(("get", "fetch_add")))


def main(probes):
    sys.path.append(probes)
    import am_probe
    import numpy as np

    from oshmem_py import shmem
    from oshmem_py.memheap.blocks import find_block

    heap = shmem.empty(HEAP, np.uint8)
    region = find_block(heap).region
    memory = np.frombuffer(region.segment, np.uint8, region.size, region.own_start)
    contents = noise(HEAP) % 100 + 1  # Never what a put writes, and an add carries nothing over.

    def attempt(verb, size, forge):
        access = am_probe.Access(*forge(am_probe.key_of(region), region.size, size))
        fetched, error = bytearray(min(size, HEAP)), ""
        try:
            if verb == "put":
                access.put(bytes(size))
            elif verb == "get":
                access.get(fetched, size)
            elif verb == "small_put":
                access.small_put(bytes(size))
            elif verb == "small_get":
                access.small_get(fetched)
            elif verb == "iput":
                access.put_runs(bytes(PATTERNS[size][0]), *PATTERNS[size][1:])
            elif verb == "iget":
                fetched = bytearray(PATTERNS[size][0])
                access.get_runs(fetched, *PATTERNS[size][1:])
            elif verb == "add_at":
                access.add_at(size, *BATCHES[size], 0x0101010101010101)
            else:
                fetched = access.add(size, 0x0101010101010101, verb == "fetch_add").to_bytes(8, "little")
            if verb in ("put", "iput", "add", "add_at", "small_put", "small_get"):
                shmem.quiet()  # These await no reply, so their refusal may come as late as this.
        except RuntimeError as refusal:
            error = str(refusal)
        return {"error": error, "data_came_back": any(fetched)}

    def link_works():
        echo = np.empty(100, np.uint8)
        shmem.put(heap, noise(100), 1)
        shmem.quiet()
        shmem.get(echo, heap, 1)
        return bool(np.array_equal(echo, noise(100)))

    report = {}
    for name, case in (BAD | GOOD).items():
        heap[:] = contents
        before = memory.copy()
        shmem.barrier_all()
        if shmem.my_pe() == 0:
            report[name] = attempt(*case)
        shmem.barrier_all()
        if shmem.my_pe() == 1:
            changed = np.flatnonzero(memory != before) - region.size
            report[name] = {"changed": changed[[0, -1]].tolist() if changed.size else None}
        shmem.barrier_all()
        if shmem.my_pe() == 0:
            report[name]["link_works"] = link_works()
        shmem.barrier_all()
    print(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1])
