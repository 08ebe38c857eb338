"""Cython's `capi` from an outside extension, and how Numba comes to know `shmem`.

Run as a program, this file is the job that uses the extension.
"""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from harness import CHECKOUT, run_python, run_script
from harness.data import assert_same, neighbours
from harness.extensions import CC

PROGRAMS = Path(__file__).with_name("programs")


def run(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_an_extension_needs_only_the_installed_package(tmp_path):
    page = (CHECKOUT / "docs" / "compiled-loops.md").read_text()
    (sample,) = re.findall(r"```cython\n(.*?)```", page, re.DOTALL)
    (tmp_path / "loops.pyx").write_text((PROGRAMS / "loops.pyx").read_text() + sample)
    run(sys.executable, "-m", "cython", "-3", "loops.pyx", folder=tmp_path)
    python_headers = f"-I{sysconfig.get_path('include')}"
    run(
        *CC[: CC.index("-O1")],
        "-shared",
        "-fPIC",
        python_headers,
        "loops.c",
        "-o",
        "loops.so",
        folder=tmp_path,
    )
    run_python([__file__, tmp_path], 3, mca={"ranks_per_node": 2}).check()
    ending = run_python([PROGRAMS / "daemons.py", tmp_path], 2, mca={"ranks_per_node": 1}).check()
    assert (ending.stdout, ending.stderr) == (["joined\n"] * 2, [""] * 2)
    ending = run_python([PROGRAMS / "daemons.py", tmp_path], 1).check()
    assert (ending.stdout, ending.stderr) == (["joined\n"], [""])


def test_numba_alone_starts_nothing_and_can_meet_shmem_later():
    script = """
        import sys, numba
        assert numba.njit(lambda: 1)() == 1
        assert not {"mpi4py", "ompi_py", "oshmem_py"} & set(sys.modules)

        import oshmem_py
        oshmem_py.rc.initialize = False
        from oshmem_py import shmem
        count = numba.njit(lambda: shmem.n_pes())
        try:
            count()
        except RuntimeError as error:
            print(error)
        shmem.init()
        signal = shmem.new_signal()
        numba.njit(lambda: shmem.signal_add(signal, count() + 1, 0))()
        print(signal[0])
    """
    (output,) = run_script(script, 1).check().stdout
    assert re.fullmatch(r"n_pes\(\): OpenSHMEM has not been started.*\n2\n", output)


@pytest.mark.parametrize("order", ["numba, oshmem_py.shmem", "oshmem_py.shmem, numba"])
def test_the_calls_are_known_to_numba_before_any_thread_compiles(order):
    script = f"""
        import {order}
        print(numba.typeof(oshmem_py.shmem.TEAM_WORLD) == numba.typeof(oshmem_py.shmem.CTX_DEFAULT))
    """
    assert run_script(script, 1).check().stdout == ["True\n"]


def test_threads_survive_destroy_and_finalize_and_a_handler_cannot_swallow_ctrl_c():
    script = """
        import signal, threading, time
        import numba, numpy as np
        from ompi_py.diagnose.introspect import current_wait
        from oshmem_py import shmem

        @numba.njit(nogil=True)
        def work(words, team):
            try:
                shmem.sync(team)
            except Exception:
                words[1] = 1
                return
            while True:
                try:
                    shmem.get(words[1:], words[:1], 0)
                except Exception:
                    return

        for _ in range(8):
            team, words = shmem.TEAM_WORLD.split_strided(), shmem.zeros(2, int)
            workers = []
            if shmem.my_pe() == 0:
                words[0] = 1
                for _ in range(2):
                    workers.append(threading.Thread(target=work, args=(words, shmem.Team(team))))
                    workers[-1].start()
                while not words[1]:  # One is refused because the other is inside the collective.
                    time.sleep(0.01)
                team.destroy()
                shmem.barrier_all()
            else:
                shmem.barrier_all()
                shmem.sync(team)
            shmem.finalize()
            for worker in workers:
                worker.join()
            shmem.init()

        @numba.njit("void(i8[::1])")
        def wait(word):
            try:
                shmem.wait_until(word, "==", 1)
            except Exception:
                pass

        def interrupt_a_wait(*_):
            if current_wait():
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt

        word = shmem.zeros(1, int)
        signal.signal(signal.SIGALRM, interrupt_a_wait)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
            wait(word)
            time.sleep(1000)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_script(script).check().stdout == ["interrupted\n"] * 2


CACHED = """
import sys
from ompi_py import MPI
from oshmem_py import shmem
assert not {"numba", "llvmlite"} & set(sys.modules)
import numba
from oshmem_py.compiled import core

core.CONSTANTS["CALL_VERSION"] -= len(sys.argv) > 1  # As if an earlier version had compiled it.

@numba.njit(cache=True, nogil=True)
def add_up(word, signal, pe):
    shmem.signal_add(signal, 20, pe, shmem.CTX_DEFAULT)
    shmem.atomic_add(word, shmem.signal_wait_until(signal, shmem.CMP_GT, 0), pe)
    shmem.sum_reduce(word, word, team=shmem.TEAM_WORLD)
    return word[0]

for pe in 0, 1:
    try:
        print(add_up(shmem.ones(1, int), shmem.new_signal(), pe))
    except (ValueError, RuntimeError) as error:
        print(type(error).__name__)
print(sum(add_up.stats.cache_hits.values()))
"""


@pytest.mark.parametrize("is_stale", [False, True], ids=["current", "stale"])
def test_cached_code_in_another_process(tmp_path, is_stale):
    program = tmp_path / "cached.py"
    program.write_text(CACHED)
    env = {"NUMBA_CACHE_DIR": tmp_path / "cache"}
    results = ["RuntimeError"] * 2 if is_stale else ["21", "ValueError"]
    for hits, arguments in enumerate((["stale"] * is_stale, [])):
        (output,) = run_python([program, *arguments], 1, env=env).check().stdout
        assert output.split() == [*results, str(hits)]


def use_extension(folder):
    sys.path.append(folder)
    import loops

    with pytest.raises(RuntimeError, match="OpenSHMEM has not been started"):
        loops.put(np.zeros(1, int), np.zeros(1, int), 0, 1)
    assert "mpi4py.MPI" not in sys.modules
    from oshmem_py import shmem
    from oshmem_py.compiled import replay

    me, pes, in_python = shmem.my_pe(), shmem.n_pes(), replay.replay
    left, right = neighbours(me, pes)
    backwards = shmem.TEAM_WORLD.split_strided(pes - 1, -1)
    replay.replay = None  # Valid calls need no help from Python.

    for size in 2, 50_000:
        mine, theirs = np.arange(size) + me / 4, np.arange(size) + left / 4
        inbox, fetched = shmem.zeros((2, size)), np.zeros(size)
        assert loops.transfer(inbox, mine, fetched, shmem.new_signal()) == (7, 10, mine[-1])
        assert_same(inbox, [[-0.5, *theirs[1:]], theirs])
        assert_same(fetched, [-0.5, *mine[1:]])

    words = shmem.full(3, 7, np.uint32)
    assert loops.update(words, pes - 1 - right, backwards.create_ctx()) == [
        0x11D,
        2**32 - 1,
        3,
        5,
        6,
        14,
        10,
        9,
    ]
    shmem.barrier_all()
    assert words.tolist() == [7, 9, 7]

    values = np.array([[pe + 3, 1 - 3 * pe] for pe in range(pes)], np.int16)
    results, roots = shmem.zeros((8, 2), np.int16), shmem.array([1j])
    loops.combine(results, shmem.array(values[me]), roots, backwards)
    ufuncs = np.add, np.multiply, np.maximum, np.minimum, np.bitwise_and, np.bitwise_or, np.bitwise_xor
    assert_same(results, [*(ufunc.reduce(values) for ufunc in ufuncs), values[-1]])
    assert roots[0] == 1j**pes

    flag = shmem.array([-2], np.int16)
    for value in -3, -2, 1:
        assert loops.compare(flag, value) == [shmem.test(flag, cmp, value) for cmp in shmem.CMP]
    loops.in_a_native_thread(shmem.zeros(2, int))
    bins = shmem.zeros(2, int)
    loops.count(bins, np.array([0, pes, pes + 1, 0]))
    assert bins.tolist() == [[2 * pes, pes], [0, pes], [0, 0]][me]

    replay.replay = in_python
    target, ones = shmem.zeros(4, int), np.ones(5, int)
    for error, problem, *arguments in (
        (ValueError, "not symmetric", ones, ones, right, 1),
        (ValueError, "reaches outside its block", target, ones, right, 5),
        (ValueError, "size -1 is out of range", target, ones, right, -1),
        (ValueError, f"size {2**61} is out of range", target, ones, right, 2**61),
        (ValueError, "pe -1 is out of range", target, ones, -1, 1),
        (TypeError, "source must be", target, None, right, 1),
        (TypeError, "ctx must be", target, ones, right, 1, backwards),
    ):
        with pytest.raises(error, match=rf"put\(\) on PE {me}: .*{problem}"):
            loops.put(*arguments)
    unraised = []
    sys.unraisablehook = lambda event: unraised.append(str(event.exc_value))
    loops.fail_in_a_native_thread(target)
    assert len(unraised) == 1 and "pe -1 is out of range" in unraised[0]
    loops.put(target, None, right, 0)
    shmem.barrier_all()
    assert not target.any()


if __name__ == "__main__":
    use_extension(sys.argv[1])
