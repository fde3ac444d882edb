"""Finds where each protocol's requests go and with which credentials, and reads its listings."""

from turboloader._io.remote.protocols.base import Protocol
from turboloader._io.remote.protocols.gcs import Gcs
from turboloader._io.remote.protocols.http import Http
from turboloader._io.remote.protocols.hub import Hub
from turboloader._io.remote.protocols.s3 import S3

BY_NAME: dict[str, type[Protocol]] = {"http": Http, "s3": S3, "gs": Gcs, "hf": Hub}
