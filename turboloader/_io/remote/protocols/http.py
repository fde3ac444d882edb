"""Reads from web servers, with the options of fsspec's HTTPFileSystem."""

import html
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote, urlencode, urljoin, urlsplit, urlunsplit

from turboloader import _core
from turboloader._io.remote.protocols.base import Entry, Listing, Protocol, marked
from turboloader._io.remote.protocols.connections import Connection, basic_auth, header_fields

# These parameters change when a URL is signed again, at Amazon, Google, Azure and the usual CDNs.
_SIGNING = (
    "x-amz-.*|x-goog-.*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id|keyname"
)
_AZURES = "sig|s[eptvr]|spr|sk(oid|tid|[estv])"
_SAFE = "/!$&'()*+,;=:@"  # csrc/http/endpoint.cpp leaves the same characters unquoted.
_LINK = re.compile(r"""<a\s[^>]*?href\s*=\s*["']?([^"'>\s]+)""", re.IGNORECASE)
# These tune what fsspec and aiohttp do for us, and have no bearing on the data.
_TUNING = re.compile(
    "block_size|cache_(type|options)|size_policy|simple_links|same_scheme|encoded|asynchronous|loop"
    "|use_listings_cache|listings_expiry_time|max_paths|skip_instance_cache|batch_size"
    "|raise_for_status|read_bufsize|max_(line|field)_size"
    "|auto_decompress|requote_redirect_url"
)


class Http(Protocol):
    def __init__(self, options: dict[str, Any]) -> None:
        options = dict(options)
        session = options.pop("client_kwargs", None) or {}
        self._headers = header_fields(session.get("headers")) | header_fields(
            options.get("headers")
        )
        options = {**session, **options}
        if (auth := options.pop("auth", None)) is not None:
            self._headers["authorization"] = basic_auth(auth)
        if cookies := dict(options.pop("cookies", None) or {}):
            pairs = (f"{name}={getattr(x, 'coded_value', x)}" for name, x in cookies.items())
            self._headers |= header_fields({"cookie": "; ".join(pairs)})
        params = options.pop("params", None) or {}
        self._query = params if isinstance(params, str) else urlencode(params, doseq=True)
        most = options.pop("max_redirects", 10)
        self._max_redirects = most if options.pop("allow_redirects", True) else 0
        self._connection = Connection.from_aiohttp(options)
        if unknown := [x for x in options if x != "headers" and not _TUNING.fullmatch(x)]:
            raise TypeError(f"there is no option {unknown[0]!r} for HTTP")

    def enter(self, url: str, addresses: Mapping[str, str]) -> Entry:
        scheme, netloc, path, query, _ = urlsplit(url)
        path = path.rstrip("/")
        name = bare = f"{scheme}://{netloc.rpartition('@')[2]}{unquote(path)}"
        whole = urlunsplit((scheme, netloc, path, query, ""))
        address = quote(whole, f"{_SAFE}%?[]", errors="surrogateescape")
        # The query may be all that tells two objects apart.
        if identifying := _identifying(query):
            name = marked(bare if path else f"{bare}/", identifying).rstrip("/")
        if addresses.get(name, address) != address:
            name = marked(bare if path else f"{bare}/", whole).rstrip("/")
        is_plain = address == quote(name, f"{_SAFE}[]", errors="surrogateescape")
        return Entry(name, None if is_plain else address)

    def endpoint(self, root: str, region: str, was_refused: bool) -> _core.Endpoint:
        return _core.Endpoint(
            self._connection.for_core(root),
            self._headers,
            max_redirects=self._max_redirects,
            object_query=self._query,
        )

    def entries(self, folder: str, address: str) -> Listing:
        """Lists a folder from the links on its index page."""
        base, _, query = address.partition("?")
        page = yield f"{base}?{'&'.join(filter(None, [query, self._query]))}".rstrip("?")
        if page is None or not page.is_page:
            return {}
        found = {}
        for link in _LINK.findall(page.data.decode(errors="surrogateescape")):
            target = urljoin(base, html.unescape(link))
            name, slash, rest = target.removeprefix(base).partition("/")
            if target.startswith(base) and name and not rest and not set(name) & set("?#"):
                found[unquote(name, errors="surrogateescape")] = bool(slash)
        return found


def _identifying(query: str) -> str:
    """Returns the query's parameters that identify the object, as opposed to signing the URL."""
    names = {pair: pair.partition("=")[0].lower() for pair in query.split("&") if pair}
    signing = f"{_SIGNING}|{_AZURES}" if "sig" in names.values() else _SIGNING
    return "&".join(pair for pair, name in names.items() if not re.fullmatch(signing, name))
