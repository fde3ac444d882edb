"""Makes a single attempt at a request, for each protocol.

fsspec's file systems find the credentials and set up the clients. We make the requests on those
clients, since `cat_file` tells neither which version it read nor whether its range was honoured.
"""

import abc
import errno
import html
import importlib
import re
from collections.abc import Callable
from typing import Any, TypeAlias
from urllib.parse import unquote, urljoin, urlsplit

from turboloader._io.remote import replies
from turboloader._io.remote.addresses import AddressBook
from turboloader._io.remote.replies import FolderEntry, Reply, RequestError, version_from
from turboloader._util.errors import require

ByteRange: TypeAlias = tuple[int, int] | None
Retry: TypeAlias = Callable[[Callable[[], Any]], Any]

PACKAGES = {"http": ("fsspec", "aiohttp"), "s3": ("s3fs",), "gs": ("gcsfs",)}

_SMALL_BYTES = 2**22  # An object up to this size may come whole if the server ignores Range.
_WHOLE_BYTES = 2**30
_OWN_INSTANCE = {"asynchronous": True, "skip_instance_cache": True}
_LINK = re.compile(r"""<a\s[^>]*?href\s*=\s*["']?([^"'>\s]+)""", re.IGNORECASE)
_CHANGED = Reply(b"", (-1, 0))  # The range lies past the end of the object as it is now.


def _without_retries(session: Any) -> Any:
    """Stops aiohttp from repeating a request whose connection was dropped, since we do that."""
    session._retry_connection = False
    return session


def _s3_sessions() -> type:
    base: Any = importlib.import_module("aiobotocore.httpsession").AIOHTTPSession

    async def get_session(self: Any, *arguments: Any) -> Any:
        return _without_retries(await base._get_session(self, *arguments))

    return type("Sessions", (base,), {"_get_session": get_session})


def _no_ranges() -> RequestError:
    return RequestError(
        "the server ignores Range, so parts of this object cannot be read; "
        "download it, or use a server that takes range requests",
        errno.EOPNOTSUPP,
    )


def _too_large() -> RequestError:
    return RequestError(
        "the object is too large: it is over 1 GiB, and would have to come whole", 0
    )


def _bound(byte_range: ByteRange) -> tuple[int, Callable[[], RequestError]]:
    """Returns the largest whole object that is accepted as an answer, and the error beyond that."""
    return (_WHOLE_BYTES, _too_large) if byte_range is None else (_SMALL_BYTES, _no_ranges)


async def _body(response: Any, most: int, refusal: Callable[[], RequestError]) -> bytes:
    if (response.content_length or 0) > most:
        raise refusal()
    if response.content_length is not None and "Content-Encoding" not in response.headers:
        return bytes(await response.read())
    data = bytearray()
    async for part in response.content.iter_any():
        data += part
        if len(data) > most:
            raise refusal()
    return bytes(data)


class Driver(abc.ABC):
    """Speaks one protocol. It is made and used on the event loop, and raises `RequestError`."""

    @abc.abstractmethod
    async def get(self, url: str, byte_range: ByteRange) -> Reply | None:
        """Returns an object or a range of it, or None if there is no such object."""

    @abc.abstractmethod
    async def stat(self, url: str) -> Reply | None:
        """Returns an object's version without its data, or None if there is no such object."""

    @abc.abstractmethod
    async def entries(self, url: str, retry: Retry) -> list[FolderEntry]:
        """Returns what is directly in a folder. The list is empty if there is no such folder."""

    @abc.abstractmethod
    async def close(self) -> None: ...


class _OverHttp(Driver):
    _session: Any = None

    def __init__(self) -> None:
        self._aiohttp = importlib.import_module("aiohttp")
        self._timeout = self._aiohttp.ClientTimeout(
            sock_connect=replies.CONNECT_SECONDS, sock_read=replies.SILENT_SECONDS
        )

    @abc.abstractmethod
    async def _prepare(self, url: str) -> tuple[Any, dict[str, Any]]:
        """Sets up `_session`, and returns the arguments for its `get`."""

    async def get(self, url: str, byte_range: ByteRange, wants_data: bool = True) -> Reply | None:
        address, options = await self._prepare(url)
        headers = {**options.get("headers", {}), "Accept-Encoding": "identity"}
        if byte_range is not None:
            headers["Range"] = f"bytes={byte_range[0]}-{byte_range[1] - 1}"
        try:
            async with self._session.get(address, **{**options, "headers": headers}) as response:
                return await self._read(response, byte_range, wants_data)
        except (self._aiohttp.ClientError, OSError, TimeoutError) as error:
            raise replies.network_error(error) from None

    async def stat(self, url: str) -> Reply | None:
        """Asks with GET and not HEAD, since a signed URL is valid for only one method."""
        return await self.get(url, (0, 1), wants_data=False)

    async def _read(self, response: Any, byte_range: ByteRange, wants_data: bool) -> Reply | None:
        status, headers = response.status, response.headers
        names = ("x-goog-generation", "ETag", "Last-Modified")
        tag = next((headers[name] for name in names if name in headers), "")
        if status in (404, 410):
            return None
        if status == 416 and byte_range is not None:
            return Reply(b"", version_from(0, tag)) if byte_range[0] == 0 else _CHANGED
        if status == 206 and byte_range is not None:
            data = await _body(response, byte_range[1] - byte_range[0] + _SMALL_BYTES, _no_ranges)
            reply = replies.range_reply(headers.get("Content-Range", ""), tag, data, *byte_range)
        elif status != 200:
            raise replies.status_error(status, headers.get("Retry-After", ""))
        elif not wants_data and response.content_length is not None:
            reply = Reply(b"", version_from(response.content_length, tag))
        else:
            data = await _body(response, *_bound(byte_range))
            reply = Reply(data[slice(*byte_range or [None])], version_from(len(data), tag))
        return reply._replace(is_page=response.content_type == "text/html")

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()


class Http(_OverHttp):
    def __init__(self, options: dict[str, Any], addresses: AddressBook) -> None:
        super().__init__()
        self._addresses = addresses
        self._url_type = importlib.import_module("yarl").URL
        client = {"timeout": self._timeout, **options.get("client_kwargs", {})}
        kind = importlib.import_module("fsspec.implementations.http").HTTPFileSystem
        self._files = kind(
            **{"get_client": self._connect, **options, "client_kwargs": client, **_OWN_INSTANCE}
        )

    async def _connect(self, **options: Any) -> Any:
        """Opens a session without aiohttp's limit on connections, which is lower than ours."""
        connector = options.pop("connector", None) or self._aiohttp.TCPConnector(limit=0)
        return self._aiohttp.ClientSession(connector=connector, **options)

    async def _prepare(self, url: str) -> tuple[Any, dict[str, Any]]:
        self._session = _without_retries(await self._files.set_session())
        address = self._addresses.find(url)
        return self._url_type(address.url, encoded=address.is_exact), self._files.kwargs

    async def entries(self, url: str, retry: Retry) -> list[FolderEntry]:
        """Lists a folder from the links on its index page."""
        page = await retry(lambda: self.get(f"{url}/", None))
        if page is None or not page.is_page:
            return []
        base = urlsplit(self._addresses.find(f"{url}/").url)._replace(query="").geturl()
        links = _LINK.findall(page.data.decode(errors="surrogateescape"))
        found = {}
        for target in (urljoin(base, html.unescape(link)) for link in links):
            name, slash, rest = target.removeprefix(base).partition("/")
            if target.startswith(base) and name and not rest and not set(name) & set("?#"):
                found[unquote(name, errors="surrogateescape")] = bool(slash)
        return [FolderEntry(*each) for each in found.items()]


class Gcs(_OverHttp):
    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__()
        kind = importlib.import_module("gcsfs.core").GCSFileSystem
        self._files = kind(**{**options, "use_listings_cache": False, **_OWN_INSTANCE})

    async def _prepare(self, url: str) -> tuple[Any, dict[str, Any]]:
        files = self._files
        self._session = _without_retries(await files._set_session())
        return files.url(url), {
            "headers": files._get_headers({}),
            "params": files._get_params({}),
            "timeout": files.requests_timeout or self._timeout,
        }

    async def stat(self, url: str) -> Reply | None:
        return await super().stat(url) if url.count("/") > 2 else None

    async def entries(self, url: str, retry: Retry) -> list[FolderEntry]:
        """Lists a folder without `retry`, since gcsfs retries each page by itself."""
        self._session = await self._files._set_session()
        folder = f"{url.partition('://')[2]}/"
        try:
            listed = await self._files._ls(folder, detail=True)
        except FileNotFoundError:
            return []
        except Exception as error:
            status = 403 if "Forbidden" in str(error) else getattr(error, "code", None)
            if isinstance(status, int):
                raise replies.status_error(status) from None
            raise replies.network_error(error) from None
        return [
            FolderEntry(name, each["type"] == "directory")
            for each in listed
            if each["name"].startswith(folder) and (name := each["name"][len(folder) :].rstrip("/"))
        ]


class S3(Driver):
    def __init__(self, options: dict[str, Any]) -> None:
        self._errors = importlib.import_module("botocore.exceptions")
        config = {
            "max_pool_connections": 2 * replies.MAX_IN_FLIGHT,
            "connect_timeout": replies.CONNECT_SECONDS,
            "read_timeout": replies.SILENT_SECONDS,
            "http_session_cls": _s3_sessions(),
            **options.get("config_kwargs", {}),
            "retries": {"total_max_attempts": 1},
        }
        kind = require("s3fs", "reading from S3").S3FileSystem
        self._files = kind(**{**options, "config_kwargs": config, **_OWN_INSTANCE})

    async def _ask(self, method: str, bucket: str, **arguments: Any) -> Any:
        """Returns the response with its body read, or only the status if that is 404 or 416."""
        try:
            client = await self._files.set_session()
            response = await getattr(client, method)(
                Bucket=bucket, **self._files.req_kw, **arguments
            )
            if "Body" in response:
                async with response["Body"] as _:
                    if "ContentRange" not in response:
                        most, refusal = _bound(arguments.get("Range"))
                        if response.get("ContentLength", 0) > most:
                            raise refusal()
                    response["Body"] = await response["Body"].read()
        except self._errors.ClientError as error:
            about, code = (
                error.response["ResponseMetadata"],
                error.response["Error"].get("Code", ""),
            )
            if (status := about["HTTPStatusCode"]) in (404, 416):
                return status
            status = 408 if code == "RequestTimeout" else status
            pause = about.get("HTTPHeaders", {}).get("retry-after", "")
            raise replies.status_error(status, pause, "" if code.isdecimal() else code) from None
        except (self._errors.NoCredentialsError, self._errors.PartialCredentialsError):
            advice = "set them up, or for a public bucket pass storage_options={'anon': True}"
            raise RequestError(f"no credentials were found; {advice}", errno.EACCES) from None
        except (self._errors.ProfileNotFound, self._errors.ParamValidationError) as error:
            raise RequestError(str(error), errno.EINVAL) from None
        except (RequestError, TypeError, ValueError):  # The last two come from the user's options.
            raise
        except Exception as error:
            raise replies.network_error(error) from None
        return response

    async def get(self, url: str, byte_range: ByteRange) -> Reply | None:
        bucket, _, key = url.partition("://")[2].partition("/")
        part = {} if byte_range is None else {"Range": f"bytes={byte_range[0]}-{byte_range[1] - 1}"}
        response = await self._ask("get_object", bucket, Key=key, **part)
        if isinstance(response, int):
            return None if response == 404 else _CHANGED
        data, tag = response["Body"], response.get("ETag", "")
        if byte_range is not None and "ContentRange" in response:
            return replies.range_reply(response["ContentRange"], tag, data, *byte_range)
        return Reply(data[slice(*byte_range or [None])], version_from(len(data), tag))

    async def stat(self, url: str) -> Reply | None:
        bucket, _, key = url.partition("://")[2].partition("/")
        response = await self._ask("head_object", bucket, Key=key) if key else 404
        if isinstance(response, int) or "x-directory" in response.get("ContentType", ""):
            return None
        return Reply(b"", version_from(response["ContentLength"], response.get("ETag", "")))

    async def entries(self, url: str, retry: Retry) -> list[FolderEntry]:
        bucket, _, key = url.partition("://")[2].partition("/")
        prefix, found = f"{key}/" if key else "", []
        arguments = {"Prefix": prefix, "Delimiter": "/"}
        while True:
            page = await retry(lambda: self._ask("list_objects_v2", bucket, **arguments))
            if isinstance(page, int):
                return []
            found += [
                FolderEntry(x["Prefix"][len(prefix) : -1], True)
                for x in page.get("CommonPrefixes", [])
            ]
            found += [FolderEntry(x["Key"][len(prefix) :], False) for x in page.get("Contents", [])]
            if not page.get("IsTruncated"):
                return [entry for entry in found if entry.name]
            arguments["ContinuationToken"] = page["NextContinuationToken"]

    async def close(self) -> None:
        if (creator := getattr(self._files, "_s3creator", None)) is not None:
            await creator.__aexit__(None, None, None)
