"""The `turboloader` command."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence

from turboloader import __version__
from turboloader._cli import cache, check, index, info, inspect, preview, script
from turboloader._cli.bench import command as bench_command
from turboloader._util.errors import printable

_COMMANDS: dict[str, tuple[Callable[[argparse.ArgumentParser], None], str]] = {
    "run": (script.configure, "run a script, with turboloader behind each of its DataLoaders"),
    "inspect": (inspect.configure, "show what a dataset holds, and a line that loads it"),
    "check": (check.configure, "read every sample, and list those that are bad"),
    "preview": (preview.configure, "draw a grid of augmented samples"),
    "index": (index.configure, "index a dataset's JPEGs ahead of training"),
    "cache": (cache.configure, "show or clear the indexes in the cache folder"),
    "bench": (bench_command.configure, "time turboloader beside torch's DataLoader"),
    "info": (info.configure, "show the version, kernels, codecs, usable CPUs and cache folder"),
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="turboloader", description="A fast data loader.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (configure, summary) in _COMMANDS.items():
        configure(commands.add_parser(name, help=summary, description=summary))
    return run(parser, argv)


def run(parser: argparse.ArgumentParser, argv: Sequence[str] | None = None) -> int:
    """Runs the command that the parser picks. An error that the user can fix gets no traceback."""
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:  # They may be the rest of a command with secrets, so only a first option is shown.
        first = unknown[0].partition("=")[0] if unknown[0].startswith("--") else "..."
        parser.error(f"unrecognized arguments: {first}")
    try:
        return arguments.run(arguments) or 0
    except BrokenPipeError:  # A reader such as `head` has quit. Python would complain at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (OSError, ValueError, MemoryError, ModuleNotFoundError) as error:
        lines = map(printable, str(error).splitlines())
        print(f"{parser.prog}: error:", "\n".join(lines), file=sys.stderr)
        return getattr(arguments, "status_of_failure", 1)
    except KeyboardInterrupt:
        return 130
