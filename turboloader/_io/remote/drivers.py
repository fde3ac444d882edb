"""One attempt at a request, for each protocol.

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
from turboloader._io.remote.replies import Entry, Failure, Reply, version_from
from turboloader._util.errors import require

Span: TypeAlias = tuple[int, int] | None
Retry: TypeAlias = Callable[[Callable[[], Any]], Any]

PACKAGES = {"http": ("fsspec", "aiohttp"), "s3": ("s3fs",), "gs": ("gcsfs",)}

_SMALL_BYTES = 2**22  # Of an object that may as well come whole, from a server without ranges.
_WHOLE_BYTES = 2**30
_OWN_INSTANCE = {"asynchronous": True, "skip_instance_cache": True}
_LINK = re.compile(r"""<a\s[^>]*?href\s*=\s*["']?([^"'>\s]+)""", re.IGNORECASE)
_CHANGED = Reply(b"", (-1, 0))  # The range lies past the end of the object as it is now.


def _trying_once(session: Any) -> Any:
    """aiohttp would by itself repeat a request whose connection was dropped."""
    session._retry_connection = False
    return session


def _s3_sessions() -> type:
    base: Any = importlib.import_module("aiobotocore.httpsession").AIOHTTPSession

    async def get_session(self: Any, *arguments: Any) -> Any:
        return _trying_once(await base._get_session(self, *arguments))

    return type("Sessions", (base,), {"_get_session": get_session})


def _no_ranges() -> Failure:
    return Failure(
        "the server ignores Range, so parts of this object cannot be read; "
        "download it, or use a server that takes range requests",
        errno.EOPNOTSUPP,
    )


def _too_large() -> Failure:
    return Failure("the object is too large: it is over 1 GiB, and would have to come whole", 0)


def _bound(span: Span) -> tuple[int, Callable[[], Failure]]:
    """On an answer that is the whole object."""
    return (_WHOLE_BYTES, _too_large) if span is None else (_SMALL_BYTES, _no_ranges)


async def _body(response: Any, most: int, refusal: Callable[[], Failure]) -> bytes:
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
    """It is made and used on the event loop. Its methods raise `Failure`."""

    @abc.abstractmethod
    async def get(self, url: str, span: Span) -> Reply | None:
        """None if there is no such object."""

    @abc.abstractmethod
    async def look(self, url: str) -> Reply | None:
        """For the version alone."""

    @abc.abstractmethod
    async def entries(self, url: str, retry: Retry) -> list[Entry]:
        """All that is directly in a folder; nothing, if there is none."""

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
        """Sets up `_session`, and gives the arguments of its `get`."""

    async def get(self, url: str, span: Span, wants_data: bool = True) -> Reply | None:
        address, options = await self._prepare(url)
        headers = {**options.get("headers", {}), "Accept-Encoding": "identity"}
        if span is not None:
            headers["Range"] = f"bytes={span[0]}-{span[1] - 1}"
        try:
            async with self._session.get(address, **{**options, "headers": headers}) as response:
                return await self._read(response, span, wants_data)
        except (self._aiohttp.ClientError, OSError, TimeoutError) as error:
            raise replies.failure_of_link(error) from None

    async def look(self, url: str) -> Reply | None:
        """By GET, since a URL is signed for one method."""
        return await self.get(url, (0, 1), wants_data=False)

    async def _read(self, response: Any, span: Span, wants_data: bool) -> Reply | None:
        status, headers = response.status, response.headers
        names = ("x-goog-generation", "ETag", "Last-Modified")
        tag = next((headers[name] for name in names if name in headers), "")
        if status in (404, 410):
            return None
        if status == 416 and span is not None:
            return Reply(b"", version_from(0, tag)) if span[0] == 0 else _CHANGED
        if status == 206 and span is not None:
            data = await _body(response, span[1] - span[0] + _SMALL_BYTES, _no_ranges)
            reply = replies.range_reply(headers.get("Content-Range", ""), tag, data, *span)
        elif status != 200:
            raise replies.failure_of_status(status, headers.get("Retry-After", ""))
        elif not wants_data and response.content_length is not None:
            reply = Reply(b"", version_from(response.content_length, tag))
        else:
            data = await _body(response, *_bound(span))
            reply = Reply(data[slice(*span or [None])], version_from(len(data), tag))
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
        """Without aiohttp's limit on connections, which is lower than ours."""
        connector = options.pop("connector", None) or self._aiohttp.TCPConnector(limit=0)
        return self._aiohttp.ClientSession(connector=connector, **options)

    async def _prepare(self, url: str) -> tuple[Any, dict[str, Any]]:
        self._session = _trying_once(await self._files.set_session())
        address = self._addresses.find(url)
        return self._url_type(address.url, encoded=address.is_exact), self._files.kwargs

    async def entries(self, url: str, retry: Retry) -> list[Entry]:
        """From the links on its index page."""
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
        return [Entry(*each) for each in found.items()]


class Gcs(_OverHttp):
    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__()
        kind = importlib.import_module("gcsfs.core").GCSFileSystem
        self._files = kind(**{**options, "use_listings_cache": False, **_OWN_INSTANCE})

    async def _prepare(self, url: str) -> tuple[Any, dict[str, Any]]:
        files = self._files
        self._session = _trying_once(await files._set_session())
        return files.url(url), {
            "headers": files._get_headers({}),
            "params": files._get_params({}),
            "timeout": files.requests_timeout or self._timeout,
        }

    async def look(self, url: str) -> Reply | None:
        return await super().look(url) if url.count("/") > 2 else None

    async def entries(self, url: str, retry: Retry) -> list[Entry]:
        """gcsfs tries each page again by itself, so we do not."""
        self._session = await self._files._set_session()
        folder = f"{url.partition('://')[2]}/"
        try:
            listed = await self._files._ls(folder, detail=True)
        except FileNotFoundError:
            return []
        except Exception as error:
            status = 403 if "Forbidden" in str(error) else getattr(error, "code", None)
            if isinstance(status, int):
                raise replies.failure_of_status(status) from None
            raise replies.failure_of_link(error) from None
        return [
            Entry(name, each["type"] == "directory")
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
        """The response, with its body read; or the status, if that is 404 or 416."""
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
            raise replies.failure_of_status(
                status, pause, "" if code.isdecimal() else code
            ) from None
        except (self._errors.NoCredentialsError, self._errors.PartialCredentialsError):
            advice = "set them up, or for a public bucket pass storage_options={'anon': True}"
            raise Failure(f"no credentials were found; {advice}", errno.EACCES) from None
        except (self._errors.ProfileNotFound, self._errors.ParamValidationError) as error:
            raise Failure(str(error), errno.EINVAL) from None
        except (Failure, TypeError, ValueError):  # The last two come from the user's options.
            raise
        except Exception as error:
            raise replies.failure_of_link(error) from None
        return response

    async def get(self, url: str, span: Span) -> Reply | None:
        bucket, _, key = url.partition("://")[2].partition("/")
        part = {} if span is None else {"Range": f"bytes={span[0]}-{span[1] - 1}"}
        response = await self._ask("get_object", bucket, Key=key, **part)
        if isinstance(response, int):
            return None if response == 404 else _CHANGED
        data, tag = response["Body"], response.get("ETag", "")
        if span is not None and "ContentRange" in response:
            return replies.range_reply(response["ContentRange"], tag, data, *span)
        return Reply(data[slice(*span or [None])], version_from(len(data), tag))

    async def look(self, url: str) -> Reply | None:
        bucket, _, key = url.partition("://")[2].partition("/")
        response = await self._ask("head_object", bucket, Key=key) if key else 404
        if isinstance(response, int) or "x-directory" in response.get("ContentType", ""):
            return None
        return Reply(b"", version_from(response["ContentLength"], response.get("ETag", "")))

    async def entries(self, url: str, retry: Retry) -> list[Entry]:
        bucket, _, key = url.partition("://")[2].partition("/")
        prefix, found = f"{key}/" if key else "", []
        arguments = {"Prefix": prefix, "Delimiter": "/"}
        while True:
            page = await retry(lambda: self._ask("list_objects_v2", bucket, **arguments))
            if isinstance(page, int):
                return []
            found += [
                Entry(x["Prefix"][len(prefix) : -1], True) for x in page.get("CommonPrefixes", [])
            ]
            found += [Entry(x["Key"][len(prefix) :], False) for x in page.get("Contents", [])]
            if not page.get("IsTruncated"):
                return [entry for entry in found if entry.name]
            arguments["ContinuationToken"] = page["NextContinuationToken"]

    async def close(self) -> None:
        if (creator := getattr(self._files, "_s3creator", None)) is not None:
            await creator.__aexit__(None, None, None)
