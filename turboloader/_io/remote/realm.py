"""Tells apart stores in which the same URL stands for different objects."""

import hashlib
import os
import re
from typing import Any

_CREDENTIALS = re.compile("auth|cookie|token|key|secret", re.IGNORECASE)
_VARIABLES = (
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_PROFILE",
    "STORAGE_EMULATOR_HOST",
    "HF_ENDPOINT",
)


def endpoint_hash(options: dict[str, Any]) -> int:
    """Hashes the settings that decide which object a URL stands for, such as the endpoint."""
    settings = {**(options.get("client_kwargs") or {}), **options}
    headers = dict(settings.get("headers") or {}).items()
    facts = [
        *(settings.get(name) for name in ("endpoint_url", "endpoint", "profile", "params")),
        sorted(each for each in headers if not _CREDENTIALS.search(each[0])),
        *map(os.environ.get, _VARIABLES),
    ]
    return int.from_bytes(hashlib.blake2b(repr(facts).encode(), digest_size=8).digest(), "little")
