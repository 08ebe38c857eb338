"""`ompi-py plot`: the picture shows what the trace holds, and bad input gets a clear error."""

import json
import sys

import numpy as np
import pytest
from harness import CHECKOUT, run_python

from ompi_py.cli.main import main

pytest.importorskip("matplotlib")
from matplotlib.colors import to_rgb

from ompi_py.cli.plot import picture
from ompi_py.cli.plot.trace_file import LATE, read_trace


def write_trace(path, slices, ranks=2, traffic=(), dropped=0):
    """Each slice is a rank, a name, and seconds: its start, its length, and how long its peer was late."""
    events = [
        {"ph": "M", "name": "thread_name", "pid": rank, "tid": 9 + rank, "args": {"name": "$main"}}
        for rank in {each[0] for each in slices}
    ]
    for rank, name, start, length, late in slices:
        times = {"ts": start * 1e6, "dur": length * 1e6, "args": {"late_peer_us": late * 1e6}}
        events.append({"ph": "X", "name": name, "pid": rank, "tid": 9 + rank, **times})
    about = {"ranks": ranks, "traffic": traffic, "dropped_events": dropped}
    path.write_text(json.dumps({"traceEvents": events, "otherData": about}))
    return path


def images(path, start=None, end=None):
    timeline, traffic = picture.draw(read_trace(path), start, end).axes[:2]
    return timeline.images[0].get_array(), traffic.images[0].get_array()


def test_a_real_trace_becomes_an_image(tmp_path, capsys):
    trace = tmp_path / "run.json"
    run_python(["-m", "ompi_py", "--mca", "trace", trace, CHECKOUT / "examples" / "imbalanced.py"], 3).check()
    assert main(["plot", str(trace)]) == 0
    assert capsys.readouterr().out == f"{tmp_path / 'run.png'}\n"
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
    assert len(picture.draw(read_trace(trace), None, None).axes[0].texts) == 30
    assert images(trace)[1].filled(0).tolist() == [[0, 4e6, 0], [0, 0, 4e6], [4e6, 0, 0]]


def test_colours_show_computing_waiting_and_moving(tmp_path):
    timeline, _ = images(write_trace(tmp_path / "t", [(0, "Recv", 1, 2, 1)]))
    colours = picture.COLOURS[picture.COMPUTING], picture.COLOURS[LATE], picture.CALL_COLOURS[0]
    np.testing.assert_allclose(timeline[0, [200, 600, 1000]], [to_rgb(each) for each in colours], atol=1e-6)
    np.testing.assert_allclose(timeline[1], np.broadcast_to(to_rgb(colours[0]), timeline[1].shape))


def test_calls_far_shorter_than_a_pixel_add_up():
    starts = np.arange(10_000) / 10_000
    shares = picture.time_in_columns(np.column_stack([starts, starts + 0.25e-4]), np.linspace(0, 2, 5))
    np.testing.assert_allclose(shares, [0.125, 0.125, 0, 0], atol=1e-9)


def test_the_matrix_of_a_large_job_keeps_all_its_bytes(tmp_path):
    traffic = [[rank, (rank + 1) % 1000, 8] for rank in range(1000)]
    _, matrix = images(write_trace(tmp_path / "t", [(0, "Send", 0, 1, 0)], 1000, traffic))
    assert (matrix.shape, matrix.sum()) == ((256, 256), 8000)


def test_a_trace_with_no_calls_is_drawn(tmp_path):
    assert main(["plot", str(write_trace(tmp_path / "t.json", [])), "-o", str(tmp_path / "t.svg")]) == 0


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (None, [], "No such file"),
        ("", [], "is empty"),
        ('{"traceEvents":[{"ph', [], "is not a whole trace"),
        ("[]", [], "is not a whole trace"),
        ("good", ["--start", "9", "--end", "10 s"], "the trace runs from 0 to 1"),
        ("good", ["-o", "missing/t.png"], "cannot write"),
        ("good", ["-o", "t.doc"], "not supported"),
        ("good", ["-o", "t.json"], "would overwrite the trace"),
    ],
)
def test_bad_input_is_named(tmp_path, monkeypatch, capsys, text, options, cause):
    monkeypatch.chdir(tmp_path)
    if text == "good":
        write_trace(tmp_path / "t.json", [(0, "Send", 0, 1, 0)])
    elif text is not None:
        (tmp_path / "t.json").write_text(text)
    assert main(["plot", "t.json", *options]) == 2
    assert cause in capsys.readouterr().err


def test_without_matplotlib_the_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, picture.__name__)
    assert main(["plot", "t.json"]) == 2
    assert "pip install 'ompi-py[plot]'" in capsys.readouterr().err
