"""`turboloader run` runs a script whose `DataLoader`s get their batches from us.

This process becomes `python SCRIPT`, with only PYTHONPATH changed. So the script's arguments, main
module, tracebacks, signals and exit status are Python's own.
"""

import argparse
import os
import sys

from turboloader._loader.torch_patch import patching_python_path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module, as `python -m` does"
    )
    parser.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        metavar="SCRIPT",
        help="the script or module; everything after it is passed to it",
    )
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    if not arguments.program:
        raise ValueError("name a script, as in `turboloader run train.py`, or a module after -m")
    module = ["-m"] if arguments.is_module else []
    command = [sys.executable, *_interpreter_options(), *module, *arguments.program]
    os.execve(
        sys.executable, command, {**os.environ, "PYTHONPATH": patching_python_path(os.environ)}
    )


def _interpreter_options() -> list[str]:
    """Returns the options in `python OPTIONS -m turboloader`, such as the -u that torchrun adds.

    Those in the first line of the installed command are the installer's, and are left out.
    """
    _, *options = sys.orig_argv[: -len(sys.argv)]
    if not (options and options[-1].startswith("-") and options[-1].endswith("m")):
        return []
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise ValueError("run cannot patch a Python that has the option -E, -I or -S; leave it out")
    *earlier, last = options
    return earlier if last == "-m" else [*earlier, last.removesuffix("m")]
