"""Translates the options of aiohttp and botocore for TLS, proxies and timeouts."""

import base64
import dataclasses
import functools
import glob
import os
import ssl
import tempfile
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from turboloader import _core

CONNECT_SECONDS = 10
SILENT_SECONDS = 30


@dataclasses.dataclass
class Connection:
    proxy: str | None = None  # With None the environment decides, and "" means none.
    uses_netrc: bool = False
    verify: bool | str | ssl.SSLContext = True  # A path is that of the authorities to trust.
    client_cert: str | tuple[str, str] | None = None
    connect_timeout: float | None = None
    read_timeout: float | None = None

    @classmethod
    def from_aiohttp(cls, options: dict[str, Any]) -> "Connection":
        """Takes what concerns the connection out of the arguments for a session or a request."""
        trusts_environment = bool(options.pop("trust_env", False))
        proxy, auth = str(options.pop("proxy", None) or ""), options.pop("proxy_auth", None)
        if auth is not None:
            login = f"{quote(auth.login, safe='')}:{quote(auth.password, safe='')}"
            proxy = proxy.replace("://", f"://{login}@", 1)
        verify, is_on = options.pop("ssl", None), options.pop("verify_ssl", None)
        if not isinstance(verify, bool | ssl.SSLContext | None):
            raise TypeError("ssl must be True, False or an SSLContext")
        timeout = options.pop("timeout", None)
        total = getattr(timeout, "total", timeout)
        return cls(
            proxy or (None if trusts_environment else ""),
            trusts_environment,
            is_on is not False if verify is None else verify,
            options.pop("client_cert", None),
            getattr(timeout, "sock_connect", None) or getattr(timeout, "connect", None),
            getattr(timeout, "sock_read", None) or total,
        )

    def for_core(self, url: str) -> _core.ConnectionOptions:
        proxy = self.proxy
        if proxy is None and url.startswith("http:") and "http_proxy" not in os.environ:
            proxy = os.environ.get("HTTP_PROXY")  # libcurl knows only this one's other spelling.
        verify, pair = self.verify, self.client_cert or ""
        verifies = verifies_host = verify is not False
        if isinstance(verify, ssl.SSLContext):
            verifies, verifies_host = verify.verify_mode != ssl.CERT_NONE, verify.check_hostname
        certificate, key = pair if isinstance(pair, tuple | list) else (pair, "")
        return _core.ConnectionOptions(
            proxy,
            self.uses_netrc,
            verifies,
            verifies_host,
            *_authorities(verify),
            os.fspath(certificate),
            os.fspath(key),
            float(self.connect_timeout or CONNECT_SECONDS),
            float(self.read_timeout or SILENT_SECONDS),
        )


def _authorities(verify: bool | str | ssl.SSLContext) -> tuple[str, str]:
    """Returns a file or a folder. A folder is faster: old libcurl parses a file for each socket."""
    if isinstance(verify, ssl.SSLContext) and (loaded := verify.get_ca_certs(binary_form=True)):
        return _pem_file(tuple(loaded)).name, ""
    if isinstance(verify, str):
        return ("", verify) if os.path.isdir(verify) else (verify, "")
    paths = ssl.get_default_verify_paths()
    is_hashed = paths.capath and next(glob.iglob("*.0", root_dir=paths.capath), None)
    if is_hashed and paths.openssl_cafile_env not in os.environ:
        return "", paths.capath
    return paths.cafile or "", ""


@functools.cache
def _pem_file(certificates: tuple[bytes, ...]) -> Any:
    file = tempfile.NamedTemporaryFile("w", suffix=".pem")  # noqa: SIM115 (it lasts as we do)
    file.writelines(map(ssl.DER_cert_to_PEM_cert, certificates))
    file.flush()
    return file


def basic_auth(auth: Any) -> str:
    """Takes aiohttp's BasicAuth, or a pair of a user and a password."""
    login = f"{auth[0]}:{auth[1]}".encode(getattr(auth, "encoding", "latin-1"))
    return f"Basic {base64.b64encode(login).decode()}"


def header_fields(headers: Any) -> dict[str, str]:
    """Returns headers as the core takes them, from a mapping or from pairs."""
    fields = {}
    for name, value in headers.items() if isinstance(headers, Mapping) else headers or ():
        text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
        if set("\r\n\0") & set(name + text):
            raise TypeError(f"the header {name!r} has a line break in it")
        fields[name.lower()] = text.strip()
    return fields
