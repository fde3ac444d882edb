"""`turboloader info` prints what a bug report should say."""

import argparse
import os
import platform
import sys

from turboloader import _core
from turboloader._fields.media import containers
from turboloader._util.cache_folder import cache_folder
from turboloader._util.cpus import usable_cpus
from turboloader._util.errors import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_run)


def _ffmpeg() -> str:
    try:
        version = containers.ffmpeg().ffmpeg_version_info
    except ImportError:
        return "none"
    return f"{version}, through {'the core' if containers.native_ffmpeg() else 'PyAV'}"


def _run(arguments: argparse.Namespace) -> None:
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    facts = {
        "version": _core.version,
        "python": f"{platform.python_version()}{'' if has_gil else ', free-threaded'}",
        "machine": f"{platform.system()} {platform.machine()}",
        "simd": _core.simd,
        "usable cpus": usable_cpus(),
        "cache folder": printable(os.fsdecode(cache_folder())) or "none",
        "ffmpeg": _ffmpeg(),
        "codecs": "",
        **{f"  {name}": version for name, version in _core.codecs.items()},
    }
    for name, value in facts.items():
        print(f"{name:14}{value}".rstrip())
