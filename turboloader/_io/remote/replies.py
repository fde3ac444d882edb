"""Defines what the client gives for an object."""

from typing import NamedTuple, TypeAlias

Version: TypeAlias = tuple[int, int]  # It holds an object's size and a hash of its tag.


class Reply(NamedTuple):
    data: bytes
    version: Version
    is_page: bool  # The reply is HTML, as a folder's listing is.
