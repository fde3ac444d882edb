"""Tells URLs from paths, and keeps their secrets out of messages.

Within the package, a URL is a *remote path*: it has lost its secrets, and its scheme names the
store that holds them, as in s3+1f0c9a77://bucket/key. See csrc/io/remote_path.h.
"""

import os
import re

PROTOCOLS = {"http": "http", "https": "http", "s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs"}

_URL = re.compile(r"([a-z][a-z0-9]+)(?:\+([0-9a-f]{8}))?://", re.IGNORECASE)
_MANGLED = re.compile(rf"\s*(?:{'|'.join(PROTOCOLS)}):/")
_STORE_NAME = re.compile(r"\+[0-9a-f]{8}(?=://)")


def is_url(value: object) -> bool:
    """Remote paths are too."""
    return isinstance(value, str) and "://" in value and _URL.match(value) is not None


def refuse_if_mangled(path: str) -> None:
    """Of what is taken for a local path. An error about a missing file would show its secrets."""
    if (match := _MANGLED.match(path)) and not os.path.lexists(path):
        raise ValueError(
            f"a path that begins {match[0].strip()} is no URL that we can read; give a URL as a "
            "str, without spaces before it, and not as a Path or bytes"
        )


def store_name(path: str) -> str | None:
    """None unless it is a remote path."""
    match = _URL.match(path) if "://" in path else None
    return match[2] if match and match[1] in PROTOCOLS else None


def plain(text: str) -> str:
    """With any remote paths in it as people know them."""
    return _STORE_NAME.sub("", text) if "://" in text else text


def is_link_failure(error: BaseException) -> bool:
    """Such an error says nothing of the data, and must not make a sample count as bad."""
    return isinstance(error, OSError) and is_url(error.filename)


def without_secrets(path: str) -> str:
    """For showing what the user typed."""
    return re.sub(r"(?<=://)[^/]*@|(?<=\?).*", "", path) if is_url(path) else path
