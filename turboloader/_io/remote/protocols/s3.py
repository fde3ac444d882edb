"""Reads from S3. s3fs and botocore find the endpoint, the headers and the credentials."""

import errno
import importlib
import os
import re
import threading
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote_plus, urlsplit
from xml.etree import ElementTree

from turboloader import _core
from turboloader._io.remote.protocols.base import Entry, Listing, Protocol, enter_in_bucket
from turboloader._io.remote.protocols.connections import Connection, header_fields
from turboloader._util.errors import require

_KEY = "key"  # Any key shows how requests for the bucket look.
_SCOPE = re.compile(r"AWS4-HMAC-SHA256 Credential=.*?/\d{8}/([^/]*)/([^/]+)/aws4_request")
_NOT_COPIED = re.compile(
    "authorization|host|user-agent|amz-sdk-.*|x-amz-(date|content-sha256|checksum-mode)"
)
_OWN_INSTANCE = {
    "skip_instance_cache": True,
    "cache_regions": False,
    "asynchronous": False,
    "loop": None,
}
_OF_OBJECTS = "x-amz-server-side-encryption"


class _Unsent(Exception):
    """Carries a request out of botocore, just before that would send it."""


def _intercept(request: Any, **_: Any) -> None:
    raise _Unsent(request)


class S3(Protocol):
    def __init__(self, options: dict[str, Any]) -> None:
        self._s3fs = require("s3fs", "reading s3:// URLs", "s3")
        self._errors = importlib.import_module("botocore.exceptions")
        self._options = options
        self._lock = threading.Lock()
        self._by_region: dict[str, Any] = {}

    def enter(self, url: str, addresses: Mapping[str, str]) -> Entry:
        return enter_in_bucket(url, r"\?versionId=(.+)", "versionId")

    def endpoint(self, root: str, region: str, was_refused: bool) -> _core.Endpoint | _core.Failure:
        errors = self._errors
        try:
            with self._lock:
                if was_refused or region not in self._by_region:
                    self._by_region[region] = self._connect(region)
                return _endpoint(self._by_region[region], root.partition("://")[2], self._options)
        except (errors.NoCredentialsError, errors.PartialCredentialsError):
            advice = "set them up, or for a public bucket pass storage_options={'anon': True}"
            return _core.Failure(f"no credentials were found; {advice}", errno.EACCES)
        except (errors.ProfileNotFound, errors.ParamValidationError, ValueError) as error:
            return _core.Failure(str(error), errno.EINVAL)
        except (errors.BotoCoreError, errors.ClientError, OSError, RuntimeError) as error:
            why = f"its credentials cannot be fetched ({type(error).__name__})"
            return _core.Failure(why, errno.EACCES, is_transient=True)

    def _connect(self, region: str) -> Any:
        """A new session looks for the credentials anew."""
        options: dict[str, Any] = self._options | _OWN_INSTANCE
        if region:
            options["client_kwargs"] = {
                **(options.get("client_kwargs") or {}),
                "region_name": region,
            }
        files = self._s3fs.S3FileSystem(**options)
        files.s3.meta.events.register("before-send.s3.GetObject", _intercept)
        return files

    def entries(self, folder: str, address: str) -> Listing:
        url, found, more = urlsplit(address), {}, ""
        prefix = url.path[1:].replace("/", "%2F")
        query = f"list-type=2&delimiter=%2F&encoding-type=url&prefix={prefix}"
        while page := (yield f"{url.scheme}://{url.netloc}/?{query}{more}"):
            result = ElementTree.fromstring(page.data)
            decode = unquote_plus if result.findtext("{*}EncodingType") == "url" else str
            for path, is_folder in (("{*}Contents/{*}Key", False), ("{*}CommonPrefixes/*", True)):
                for key in (decode(each.text or "") for each in result.iterfind(path)):
                    name = key.removesuffix("/" * is_folder).split("/")[url.path.count("/") - 1]
                    found[name] = is_folder
            if result.findtext("{*}IsTruncated") != "true":
                break
            token = result.findtext("{*}NextContinuationToken", "")
            more = f"&continuation-token={quote(token, safe='')}"
        found.pop("", None)  # This is a marker of the folder itself.
        return found


def _endpoint(files: Any, bucket: str, options: dict[str, Any]) -> _core.Endpoint:
    try:
        files.call_s3("get_object", Bucket=bucket, Key=_KEY)
    except _Unsent as unsent:
        [request] = unsent.args
    url, _, query = request.url.partition("?")
    headers, signer = header_fields(request.headers), None
    region = files.s3.meta.region_name or "us-east-1"
    if "authorization" in headers:
        if (scope := _SCOPE.match(headers["authorization"])) is None:
            raise ValueError("requests can be signed only with the signature_version 's3v4'")
        key, secret, token = _credentials(files)
        region, service = scope.groups()
        signer = _core.Signer(key, secret, region, service)
        headers |= {"x-amz-security-token": token} if token else {}
    headers = {name: x for name, x in headers.items() if not _NOT_COPIED.fullmatch(name)}
    return _core.Endpoint(
        _connection(files, options, urlsplit(url).scheme).for_core(url),
        {name: x for name, x in headers.items() if not name.startswith(_OF_OBJECTS)},
        url.removesuffix(f"/{_KEY}"),
        region=region,
        object_headers={name: x for name, x in headers.items() if name.startswith(_OF_OBJECTS)},
        object_query=query,
        signer=signer,
    )


def _credentials(files: Any) -> tuple[str, str, str | None]:
    given = files.client_kwargs
    if key := files.key or given.get("aws_access_key_id"):
        secret = files.secret or given["aws_secret_access_key"]
        return key, secret, files.token or given.get("aws_session_token")

    async def current() -> Any:
        return await (await files.session.get_credentials()).get_frozen_credentials()

    found = importlib.import_module("fsspec.asyn").sync(files.loop, current)
    return found.access_key, found.secret_key, found.token


def _connection(files: Any, options: dict[str, Any], scheme: str) -> Connection:
    config = options.get("config_kwargs") or {}
    verify = files.client_kwargs.get("verify")
    if verify is None:
        bundle = files.session.get_config_variable("ca_bundle")
        verify = bundle or os.environ.get("REQUESTS_CA_BUNDLE") or True
    return Connection(
        None if config.get("proxies") is None else config["proxies"].get(scheme, ""),
        verify=verify if isinstance(verify, bool) else os.fspath(verify),
        client_cert=config.get("client_cert"),
        connect_timeout=config.get("connect_timeout"),
        read_timeout=config.get("read_timeout"),
    )
