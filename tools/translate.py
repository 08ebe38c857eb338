"""Translate the Cython modules to C, for Meson: DEPFILE [[PACKAGE:]OPTION]... SOURCE... MODULE.c...

Starting Cython takes as long as translating a module, so it is started once, and forked for each. Outputs
that are up to date are left alone, and so are not compiled again.
"""

import gc
import multiprocessing
import os
import shlex
import sys
from pathlib import Path

import locking

# The unused ones are those that Main would import only in each child.
from Cython.Compiler import Main, ModuleNode, Optimize, ParseTreeTransforms, Version  # noqa: F401


def dependencies(output: Path) -> list[str]:
    rule = Path(f"{output}.dep").read_text().replace("\\\n", " ")
    return shlex.split(rule.partition(": ")[2])


def is_up_to_date(output: Path) -> bool:
    try:
        return all(os.path.getmtime(path) < output.stat().st_mtime for path in dependencies(output))
    except OSError:
        return False


def translate(source: Path, output: Path, options: list[str]) -> bool:
    scoped = (option.rpartition(":-") for option in options)
    own = [f"-{rest}" if package else rest for package, _, rest in scoped if output.stem.startswith(package)]
    naming = ["--module-name", output.stem, "-o", str(output)]
    sys.argv[1:] = [*own, "--depfile", "--fast-fail", *naming, str(source)]
    try:
        Main.main(command_line=1)  # type: ignore[no-untyped-call]
    except SystemExit as ending:
        if ending.code:
            output.unlink(missing_ok=True)
            return False
    return True


def main(depfile: str, *words: str) -> int:
    gc.disable()
    locking.lock_what_is_translated()
    files = [Path(word) for word in words if word.endswith((".pyx", ".c"))]
    options = list(words[: -len(files)])
    sources, outputs = files[: len(files) // 2], files[len(files) // 2 :]
    stamp = Path(depfile).with_suffix(".settings")
    settings = shlex.join([Version.watermark, *options, Path(locking.__file__).read_text()])
    has_new_settings = not stamp.exists() or stamp.read_text() != settings
    work = [
        (source, output, options)
        for source, output in zip(sources, outputs, strict=True)
        if has_new_settings or not is_up_to_date(output)
    ]
    processes = min(len(os.sched_getaffinity(0)), 16)
    with multiprocessing.get_context("fork").Pool(processes, maxtasksperchild=1) as pool:
        if not all(pool.starmap(translate, work, chunksize=1)):
            return 1
    stamp.write_text(settings)
    paths = sorted({path.replace(" ", "\\ ") for output in outputs for path in dependencies(output)})
    Path(depfile).write_text(f"{outputs[0]}: {' '.join(paths)}\n")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
