"""Tells URLs from paths, and keeps their secrets out of messages.

Within the package, a URL is a *remote path*: it has lost its secrets, and its scheme names the
store that holds them, as in s3+1f0c9a77://bucket/key. See csrc/io/remote_path.h.
"""

import os
import re

PROTOCOLS = {
    "http": "http",
    "https": "http",
    "s3": "s3",
    "s3a": "s3",
    "gs": "gs",
    "gcs": "gs",
    "hf": "hf",
}

_URL = re.compile(r"([a-z][a-z0-9]+)(?:\+([0-9a-f]{8}))?://", re.IGNORECASE)
# This matches a command, an fsspec chain, and a URL with text before it or with only one slash.
_UNREADABLE = re.compile(
    rf"^\s*pipe:|::[a-z0-9+]+:/|[a-z0-9]://|(?<![a-z0-9/])(?:{'|'.join(PROTOCOLS)}):/",
    re.IGNORECASE,
)
_CHAINED = re.compile(r"^[^?]*::[a-z0-9+]+://", re.IGNORECASE)
_STORE_NAME = re.compile(r"\+[0-9a-f]{8}(?=://)")


def is_url(value: object) -> bool:
    """Returns whether the value is a URL or a remote path."""
    return isinstance(value, str) and "://" in value and _URL.match(value) is not None


def _is_unreadable_url(path: str) -> bool:
    if ":" not in path:
        return False
    if is_url(path):
        return _CHAINED.match(path) is not None
    return _UNREADABLE.search(path) is not None and not os.path.lexists(path)


def refuse_unreadable_url(path: str) -> None:
    """Raises ValueError for a path that wraps a URL, such as a pipe: command.

    Otherwise the path would be reported as a missing file, in a message that shows its secrets.
    """
    if _is_unreadable_url(path):
        raise ValueError(
            f"{without_secrets(path)!r} is no URL that we can read; give the URL alone, as a str "
            "and not as a Path or bytes, without spaces, a pipe: command or an fsspec chain. "
            "Headers and credentials go in storage_options=, and disk_cache_bytes= keeps copies"
        )


def store_name(path: str) -> str | None:
    """Returns the name of a remote path's store, or None for any other path."""
    match = _URL.match(path) if "://" in path else None
    return match[2] if match and match[1] in PROTOCOLS else None


def plain(text: str) -> str:
    """Removes the store names from any remote paths in the text, so that they read as URLs."""
    return _STORE_NAME.sub("", text) if "://" in text else text


def is_network_error(error: BaseException) -> bool:
    """Returns whether a request for a URL failed. That must never make a sample count as bad."""
    return isinstance(error, OSError) and is_url(error.filename)


def without_secrets(path: str) -> str:
    """Returns what the user typed without any user name, password or query, for a message."""
    if _is_unreadable_url(path):  # A command may have secrets anywhere.
        return re.split(r"[^a-zA-Z0-9]", path.strip())[0] + "..."
    return re.sub(r"(?<=://)[^/]*@|(?<=\?).*", "", path) if is_url(path) else path
