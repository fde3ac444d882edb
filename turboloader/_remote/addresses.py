"""Keeps the secrets in URLs out of paths, and so out of messages, states and file names."""

import hashlib
import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit, urlunsplit

# Those that change when a URL is signed anew, at Amazon, Google, Azure and the usual CDNs.
_SIGNING = re.compile(
    r"x-amz-.*|x-goog-.*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id"
    r"|keyname|sig|s[eptvr]|spr|sk[a-z]+|.*token",
    re.IGNORECASE,
)


class Address(NamedTuple):
    url: str
    is_exact: bool  # It must be sent as it is.


class AddressBook:
    """From HTTP URLs to names without a user, password or query, and back."""

    def __init__(self) -> None:
        self._urls: dict[str, str] = {}

    def enter(self, url: str) -> str:
        scheme, netloc, path, query, _ = urlsplit(url)
        path = path.rstrip("/")
        name = unquote(path)
        # What is left of the query may be all that tells two objects apart.
        if rest := [x for x in query.split("&") if x and not _SIGNING.fullmatch(x.split("=")[0])]:
            folder, _, last = name.rpartition("/")
            name = f"{folder}/~{hashlib.sha256('&'.join(rest).encode()).hexdigest()[:12]}/{last}"
        name = f"{scheme}://{netloc.rpartition('@')[2]}{name}"
        if query or "@" in netloc or _quoted(unquote(path)) != path:
            self._urls[name] = urlunsplit((scheme, netloc, path, query, ""))
        return name

    def find(self, name: str) -> Address:
        """What lies in a folder has that one's secrets."""
        folder, below = name, ""
        while folder not in self._urls and folder.count("/") > 2:
            folder, _, last = folder.rpartition("/")
            below = f"/{last}{below}"
        scheme, netloc, path, query, _ = urlsplit(self._urls.get(folder, folder))
        url = urlunsplit((scheme, netloc, path + _quoted(below), query, ""))
        return Address(url, url.isascii() and " " not in url)


def _quoted(path: str) -> str:
    return quote(path, safe="/~!$&'()*+,;=:@", errors="surrogateescape")
