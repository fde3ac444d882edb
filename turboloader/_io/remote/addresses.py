"""Keeps the secrets in URLs out of paths, and so out of messages, states and file names."""

import hashlib
import os
import re
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit, urlunsplit

# These parameters change when a URL is signed again, at Amazon, Google, Azure and the usual CDNs.
_SIGNING = (
    "x-amz-.*|x-goog-.*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id|keyname"
)
_AZURES = "sig|s[eptvr]|spr|sk(oid|tid|[estv])"
_CREDENTIALS = re.compile("auth|cookie|token|key|secret", re.IGNORECASE)


def _identifying(query: str) -> list[str]:
    """Returns the query's parameters that identify the object, as opposed to signing the URL."""
    names = {pair: pair.partition("=")[0].lower() for pair in query.split("&") if pair}
    signing = f"{_SIGNING}|{_AZURES}" if "sig" in names.values() else _SIGNING
    return [pair for pair, name in names.items() if not re.fullmatch(signing, name)]


def endpoint_hash(options: dict[str, Any]) -> int:
    """Hashes the settings that decide which object a URL stands for, such as the endpoint."""
    settings = {**options.get("client_kwargs", {}), **options}
    variables = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE", "STORAGE_EMULATOR_HOST")
    facts = [
        *(settings.get(name) for name in ("endpoint_url", "profile", "params")),
        sorted(
            x for x in dict(settings.get("headers", {})).items() if not _CREDENTIALS.search(x[0])
        ),
        *map(os.environ.get, variables),
    ]
    return int.from_bytes(hashlib.blake2b(repr(facts).encode(), digest_size=8).digest(), "little")


class Address(NamedTuple):
    url: str
    is_exact: bool  # If this is true, the URL must be sent without quoting it again.


class AddressBook:
    """Maps HTTP URLs to names without a user, password or query, and back."""

    def __init__(self) -> None:
        self._urls: dict[str, str] = {}

    def enter(self, url: str) -> str:
        """Remembers a URL, and returns its name."""
        scheme, netloc, path, query, _ = urlsplit(url)
        path = path.rstrip("/")
        whole = urlunsplit((scheme, netloc, path, query, ""))
        folder, slash, last = unquote(path).rpartition("/")

        def named(pairs: list[str]) -> str:
            digest = hashlib.sha256("&".join(pairs).encode()).hexdigest()[:12]
            mark = f"/~{digest}" if pairs else ""
            return f"{scheme}://{netloc.rpartition('@')[2]}{folder}{mark}{slash}{last}"

        # The query may be all that tells two objects apart.
        name = named(_identifying(query))
        if self._urls.get(name, whole) != whole:
            name = named([whole])
        if query or "@" in netloc or _quoted(unquote(path)) != path:
            self._urls[name] = whole
        return name

    def find(self, name: str) -> Address:
        """Returns the URL for a name. A file in a folder is given that folder's secrets."""
        folder, below = name, ""
        while folder not in self._urls and folder.count("/") > 2:
            folder, _, last = folder.rpartition("/")
            below = f"/{last}{below}"
        scheme, netloc, path, query, _ = urlsplit(self._urls.get(folder, folder))
        url = urlunsplit((scheme, netloc, path + _quoted(below), query, ""))
        return Address(url, url.isascii() and " " not in url)


def _quoted(path: str) -> str:
    return quote(path, safe="/~!$&'()*+,;=:@", errors="surrogateescape")
