"""A program that never imports MPI cannot tell a runner from `python`. Bad usage is explained."""

import os
import py_compile
import re
import shutil
import subprocess
import sys
import zipapp
from pathlib import Path

import pytest

import ompi_py

PROGRAMS = Path(__file__).with_name("programs") / "runner"
SELF_PORTRAIT = (PROGRAMS / "portrait.py").read_text()
WAYS = {
    "script": ["folder/portrait.py"],
    "dotted_script": ["--", "./folder/../folder/portrait.py"],
    "link": ["link.py"],
    "bytecode": ["portrait.pyc"],
    "folder": ["folder"],
    "archive": ["folder.pyz"],
    "module": ["-m", "folder.portrait"],
    "package": ["-mfolder"],
    "code": ["-c", SELF_PORTRAIT],
    "input": ["-"],
}
ENDINGS = {
    "status": "raise SystemExit(7)",
    "text": "raise SystemExit('last words')",
    "exception": "def fail():\n    raise KeyError(1) from OSError(2)\nfail()",
    "interrupt": "raise KeyboardInterrupt",
    "syntax": "print(1)\nif:",
    "own_hook": "import sys, traceback\nsys.excepthook = lambda *e: print(traceback.extract_tb(e[2]))\n1 / 0",
}


@pytest.fixture
def python(tmp_path):
    def run(*arguments, stdin="", **variables):
        env = {name: value for name, value in os.environ.items() if "OMPI_PY_MCA_" not in name.upper()}
        options = {"capture_output": True, "text": True, "timeout": 60, "input": stdin}
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=env | variables, **options)
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.fixture
def portraits(tmp_path):
    folder = tmp_path / "folder"
    folder.mkdir()
    for name in ("portrait.py", "__main__.py"):
        (folder / name).write_text(SELF_PORTRAIT)
    (tmp_path / "link.py").symlink_to(folder / "portrait.py")
    py_compile.compile(folder / "portrait.py", tmp_path / "portrait.pyc")
    zipapp.create_archive(folder, tmp_path / "folder.pyz")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.usefixtures("portraits")
def test_the_program_sees_what_it_would_under_python(python, way):
    words = [*WAYS[way], "--mca", "-c", ""]
    plain = python(*words, stdin=SELF_PORTRAIT)
    assert plain[0] == 0 and plain[1].endswith("[]\nTrue\n"), plain
    for runner in ("ompi_py", "oshmem_py"):
        assert python("-m", runner, "--mca", "timing", "on", *words, stdin=SELF_PORTRAIT) == plain


@pytest.mark.parametrize("way", ["script", "folder", "code"])
@pytest.mark.usefixtures("portraits")
def test_an_isolated_python_stays_isolated(python, way):
    plain = python("-I", *WAYS[way])
    assert plain[0] == 0
    assert python("-I", "-m", "ompi_py", *WAYS[way]) == plain


def programs_part(text):
    """Less the frames through which Python and the runner reach the program."""
    runners = r"[^\n>]*(runpy|importlib|/ompi_py/)"
    text = re.sub(rf'  File "<?{runners}.*\n(    .*\n)*', "", text)
    text = re.sub(rf"<FrameSummary file <?{runners}.*? in \S+>, ", "", text)
    return text.replace("Traceback (most recent call last):\n", "")


@pytest.mark.parametrize("ending", ENDINGS)
def test_it_ends_as_it_would_under_python(python, tmp_path, ending):
    (tmp_path / "ending.py").write_text(ENDINGS[ending])
    for words in (["ending.py"], ["-m", "ending"]):
        plain = python(*words)
        assert plain[0] != 0
        status, stdout, stderr = python("-m", "ompi_py", *words)
        assert (status, *map(programs_part, (stdout, stderr))) == (plain[0], *map(programs_part, plain[1:]))


@pytest.mark.parametrize(
    "code", ["\n    if True:\n        print('a')\n    print(2)\n  ", "\tprint(1)\n  print(2)"]
)
def test_indented_code_runs_or_is_refused_as_by_python(python, code):
    assert python("-m", "ompi_py", "-c", code)[:2] == python("-c", code)[:2]


def test_a_missing_module_is_reported_as_by_python(python):
    assert python("-m", "ompi_py", "-m", "absent") == python("-m", "absent")


def test_multiprocessing_finds_the_programs_functions(python, tmp_path):
    shutil.copy(PROGRAMS / "pool.py", tmp_path)
    assert python("-m", "ompi_py", "pool.py") == (0, "[4, 9]\n" * 3, "")


def test_looking_for_mpi_does_not_load_it(python):
    code = "import importlib.util as u, sys; print(u.find_spec('mpi4py.MPI').origin, 'numpy' in sys.modules)"
    assert python("-m", "ompi_py", "-c", code) == python("-c", code)


@pytest.mark.parametrize("runner", ["ompi_py", "oshmem_py"])
def test_the_command_line_beats_configure_which_beats_the_environment(python, runner):
    code = "import ompi_py; ompi_py.configure(timing='off', btl_shm_cells=2)\n"
    code += "from ompi_py.cli.main import main; main(['info'])"
    variables = {f"OMPI_PY_MCA_{name}": "0" for name in ("timing", "btl_shm_cells", "preconnect")}
    options = ["--mca", "TIMING", "yes", "-mca", "pml_free_list_max", "-1", "--mca=btl=^shm"]
    status, text, _ = python("-m", runner, *options, "--mca", "pml-eager-limit=4k", "-c", code, **variables)
    assert status == 0
    assert {
        "  timing = on  [--mca]",
        "  pml_free_list_max = -1  [--mca]",
        "  btl = self,mpi  [--mca]",
        "  pml_eager_limit = 4 KiB  [--mca]",
        "  btl_shm_cells = 2  [configure()]",
        "  preconnect = off  [environment OMPI_PY_MCA_preconnect]",
    } <= set(text.splitlines())


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("", "no program is named\nusage: python -m ompi_py [--mca"),
        ("--mca timing on", "no program is named"),
        ("--mca timing", "--mca needs a name and a value"),
        ("--mca -c pass", "--mca needs a name and a value"),
        ("--mca timming on -c pass", "--mca: there is no parameter 'timming'; did you mean 'timing'?"),
        ("--mca timing script.py", "--mca: bad value 'script.py' for timing: expected on or off"),
        ("-u script.py", "unknown option -u; Python's own options go before its -m"),
        ("-m", "-m needs the name of a module"),
        ("-c", "-c needs code"),
        ("absent.py", "cannot open 'absent.py': there is no such file"),
    ],
)
def test_bad_usage_is_explained(python, words, complaint):
    status, output, errors = python("-m", "ompi_py", *words.split())
    assert (status, output) == (2, "")
    assert errors.startswith(f"ompi_py: {complaint}")


def test_help_and_version(python):
    for runner in ("ompi_py", "oshmem_py"):
        assert python("-m", runner, "--version") == (0, f"{runner} {ompi_py.__version__}\n", "")
        status, text, _ = python("-m", runner, "--help")
        assert status == 0 and text.startswith(f"usage: python -m {runner} [--mca NAME VALUE]...")
    for words in ([], ["-m", "shmem4py"]):
        assert python("-m", "oshmem_py", *words) == (0, f"oshmem_py {ompi_py.__version__}\n", "")
