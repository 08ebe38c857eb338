"""Every fenced block of the manual is run or compared, and its generated tables are the program's.

python  Runs on three ranks over two nodes. One that begins `# NAME.py` is a file for the page's commands.
sh      Runs in a folder with those files and `examples/`. Of `make` commands, only the targets are checked.
text    Each line must be in the output of the commands before it. `...` stands for anything.
cython  Is built by `harness.extensions.build_as_a_user`, and called by the tests of compiled callers.

A comment on the line above a block marks an exception: `<!-- fails -->`, `<!-- figures vary -->` or
`<!-- not run: REASON -->`. The last is not for Python or Cython.
"""

import contextlib
import os
import re
import runpy
import shlex
import shutil
import socket
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from harness import CHECKOUT, launchers, run_python, run_script

PAGES = {
    str(path.relative_to(CHECKOUT)): path.read_text()
    for path in sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")])
}
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
FIGURE = re.compile(r"(?<![\w:.])\d+(\\\.\d+)?%?")  # In an escaped line. A line number is none.
CYTHON_CALLERS = {"ompi_py": "mpi", "oshmem_py": "shmem"}


@dataclass
class Commands:
    script: str
    fails: bool
    files: dict
    shown: list = field(default_factory=list)


def patterns_of(output, figures_vary):
    for line in output.splitlines():
        pattern = ".*".join(map(re.escape, re.split(r" ?\.\.\. ?", " ".join(line.split()))))
        yield FIGURE.sub(r"[-\\d.%]+", pattern) if figures_vary else pattern


def check_cython(page, code):
    assert page == "docs/how-to/compiled-loops.md", f"{page}: no test builds its Cython"
    folder = CYTHON_CALLERS[re.search(r"from (\w+) cimport capi", code)[1]]
    caller = (CHECKOUT / "tests" / folder / "compiled" / "programs" / "use_extension.py").read_text()
    for function in re.findall(r"^def (\w+)", code, re.MULTILINE):
        assert f"loops.{function}(" in caller, f"{page}: no test calls {function}"


def samples_of(page, text):
    """The page's programs and Commands. Fails on a block that nothing would check."""
    blocks = BLOCK.findall(text)
    assert len(re.findall("```|~~~", text)) == 2 * len(blocks), f"{page}: a fence is indented or unclosed"
    samples, files, latest = [], {}, None
    for mark, language, code in blocks:
        if mark.startswith("not run: ") and language in ("sh", "text"):
            latest = None
        elif (language, mark) == ("python", ""):
            if named := re.match(r"# (\w+\.py)\n", code):
                files[named[1]] = code
            else:
                samples.append(code)
        elif (language, mark) == ("cython", ""):
            check_cython(page, code)
        elif (language, mark) == ("sh", "") and all(line.startswith("make ") for line in code.splitlines()):
            for target in re.findall(r"^make (\S+)", code, re.MULTILINE):
                assert f"\n{target}:" in (CHECKOUT / "Makefile").read_text(), f"{page}: no target {target}"
            latest = None
        elif language == "sh" and mark in ("", "fails"):
            samples.append(latest := Commands(code, mark == "fails", files))
        elif language == "text" and mark in ("", "figures vary") and latest:
            latest.shown += patterns_of(code, mark == "figures vary")
        else:
            raise AssertionError(f"{page}: nothing checks this block:\n{code}")
    words = {word for sample in samples if isinstance(sample, Commands) for word in sample.script.split()}
    assert words >= set(files), f"{page}: no command runs {set(files) - words}"
    return samples


def run_commands(commands, folder):
    """As a user would, but for an mpiexec that starts anywhere and keeps its traffic on this machine."""
    shutil.copytree(CHECKOUT / "examples", folder / "examples")
    for name, code in commands.files.items():
        (folder / name).write_text(code)
    mpiexec = folder / "mpiexec"
    mpiexec.write_text(f'#!/bin/sh\nexec {shlex.join(launchers.shared_memory().command)} "$@"\n')
    mpiexec.chmod(0o755)
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    script = f"unset OMPI_PY_MCA_pml\ncd {shlex.quote(str(folder))}\n{commands.script}"
    shell = ["-c", "import os, sys; os.execlp('sh', 'sh', '-ec', sys.argv[1])", script]
    result = run_python(shell, 1, launcher=launchers.plain_python(), env={"PATH": path})
    assert (result.status != 0) == commands.fails, str(result)
    output = re.sub(" +", " ", result.stdout[0] + result.stderr[0])
    output = output.replace(f" {socket.gethostname()} ", " node1 ").replace(f"{folder}/", "")
    for pattern in commands.shown:
        assert re.search(pattern, output), f"the page shows {pattern}\n{result}"


def every_sample():
    reason = "Open MPI's mpiexec can deadlock when a rank fails"
    on_mpich = [pytest.mark.unshared, pytest.mark.skipif(launchers.is_open_mpi(), reason=reason)]
    for page, text in PAGES.items():
        with contextlib.suppress(AssertionError):  # It fails the page's own test, rather than the collection.
            for number, sample in enumerate(samples_of(page, text)):
                fails = isinstance(sample, Commands) and sample.fails
                yield pytest.param(sample, id=f"{page}-{number}", marks=on_mpich if fails else ())


@pytest.mark.parametrize("sample", list(every_sample()))
@pytest.mark.slow
def test_a_sample_runs(sample, tmp_path):
    if isinstance(sample, Commands):
        run_commands(sample, tmp_path)
    else:
        run_script(sample, 3, mca={"ranks_per_node": 2, "pml": "ob1"}).check()


@pytest.mark.unit
@pytest.mark.parametrize("page", PAGES)
def test_every_block_of_a_page_is_checked(page):
    samples_of(page, PAGES[page])


@pytest.mark.unit
@pytest.mark.parametrize(
    "text",
    [
        "```\nprint()\n```",
        "```py\nprint()\n```",
        "- item\n\n  ```python\n  print()\n  ```",
        "<!-- not run: too slow -->\n```python\nprint()\n```",
        "```python\n# unused.py\n```",
        "```cython\nfrom ompi_py cimport capi\n```",
        "```text\noutput of nothing\n```",
        "```sh\nmake nonsense\n```",
    ],
)
def test_a_block_that_nothing_checks_is_refused(text):
    with pytest.raises(AssertionError, match=r"page\.md: "):
        samples_of("page.md", text)


@pytest.mark.unit
@pytest.mark.parametrize("text", ["```sh\necho 12\n```\n```text\n13\n```", "```sh\nfalse\ntrue\n```"])
def test_wrong_output_or_a_failing_command_is_noticed(text, tmp_path):
    (commands,) = samples_of("page.md", text)
    with pytest.raises(AssertionError, match="The job ended with status"):
        run_commands(commands, tmp_path)


@pytest.mark.unshared
@pytest.mark.parametrize("name", ["parameter_reference.py", "method_reference.py"])
def test_a_generated_table_is_current(name):
    tool = runpy.run_path(str(CHECKOUT / "tools" / name))
    assert tool["PAGE"].read_text() == tool["updated_page"](), f"run tools/{name}"


@pytest.mark.unit
def test_the_costs_of_collectives_are_printed(capsys):
    runpy.run_path(str(CHECKOUT / "tools" / "collective_costs.py"), run_name="__main__")
    assert "| `Barrier` | 0 B | 2 / 2 / 0 B | 5 / 5 / 0 B | 7 / 7 / 0 B |" in capsys.readouterr().out
