"""What storage_options and the vendors' libraries say reaches the server, and is kept fresh."""

import base64
import contextlib
import datetime
import json
import ssl
import time
from urllib.parse import parse_qs

import aiohttp
import numpy as np
import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from google.oauth2.credentials import Credentials as GoogleCredentials
from helpers import assert_same, write
from served import Y, epoch
from servers import HttpServer, write_certificate

import turboloader
from turboloader._io.remote import client

KEYS = {"key": "dummy-key", "secret": "dummy-secret"}


def check_labels(url, **options):
    source = turboloader.open(url, "y", storage_options=options)
    assert_same(np.concatenate(epoch(source, False)), Y)
    return source


def is_signed(request, secret=KEYS["secret"], region="us-east-1"):
    """Signs the request again, with botocore."""
    given = request.headers["authorization"]
    names = given.partition("SignedHeaders=")[2].partition(",")[0].split(";")
    assert {name for name in request.headers if name.startswith("x-amz-")} <= set(names)
    again = AWSRequest("GET", f"http://h{request.target}", {x: request.headers[x] for x in names})
    again.context["timestamp"] = request.headers["x-amz-date"]
    auth = S3SigV4Auth(Credentials(KEYS["key"], secret), "s3", region)
    return given.endswith(
        auth.signature(auth.string_to_sign(again, auth.canonical_request(again)), again)
    )


@pytest.fixture
def bucket(root, server):
    server.root = root
    return server


def test_s3_gets_a_token_a_customers_key_a_payer_and_a_version(bucket):
    extra = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32}
    options = {"endpoint_url": bucket.url, "token": "t", "requester_pays": True, **KEYS}
    source = check_labels(
        "s3://bucket/flat.h5?versionId=a+b/c", s3_additional_kwargs=extra, **options
    )
    assert source.locate(0).count("flat.h5") == 1
    turboloader.open("s3://bucket/gzip é.h5?versionId=a+b/c", storage_options=options)
    for request in bucket.requests:
        assert is_signed(request)
        assert parse_qs(request.query) == {"versionId": ["a+b/c"]}
        assert request.headers["x-amz-security-token"] == "t"
        assert request.headers["x-amz-request-payer"] == "requester"
    key = bucket.requests[0].headers["x-amz-server-side-encryption-customer-key"]
    assert base64.b64decode(key) == b"k" * 32


def test_a_bucket_in_another_region_is_signed_for_there(bucket):
    moved = 301, {"x-amz-bucket-region": "eu-west-3"}, b""
    bucket.fault = lambda request: None if is_signed(request, region="eu-west-3") else moved
    check_labels("s3://bucket/flat.h5", endpoint_url=bucket.url, asynchronous=True, **KEYS)


@pytest.mark.parametrize("is_refused", [True, False])
def test_rotated_s3_credentials_are_found(bucket, tmp_path, monkeypatch, is_refused):
    def rotate(secret):
        keys = {"Version": 1, "AccessKeyId": KEYS["key"], "SecretAccessKey": secret}
        soon = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(minutes=5)
        expiry = {} if is_refused else {"Expiration": soon.isoformat()}
        write(tmp_path / "keys", json.dumps(keys | expiry).encode())

    config = f"[profile job]\ncredential_process = cat {tmp_path}/keys"
    monkeypatch.setenv("AWS_CONFIG_FILE", str(write(tmp_path / "config", config.encode())))
    monkeypatch.setattr(client, "RENEWAL_SECONDS", 1000.0 * is_refused)
    rotate("old")
    source = check_labels("s3://bucket/flat.h5", endpoint_url=bucket.url, profile="job")
    rotate("new")
    expired = 400, {}, b"<Error><Code>ExpiredToken</Code></Error>"
    bucket.fault = lambda request: expired if is_refused and is_signed(request, "old") else None
    deadline = time.monotonic() + 30
    while not is_signed(bucket.requests[-1], "new"):
        assert_same(np.concatenate(epoch(source, False)), Y)
        assert time.monotonic() < deadline


def test_a_gcs_token_is_refreshed_through_a_reset_and_after_a_refusal(bucket):
    tokens = [
        "reset",
        *((200, {}, b'{"access_token": "%d", "expires_in": 3600}' % n) for n in (1, 2)),
    ]

    def fault(request):
        if request.path == "/token":
            return tokens.pop(0)
        return None if request.headers["authorization"] == "Bearer 2" else 401

    bucket.fault = fault
    token = GoogleCredentials(None, "r", None, f"{bucket.url}/token", "id", "dummy")
    options = {"token": token, "endpoint_url": bucket.url, "project": "p", "requester_pays": True}
    check_labels("gs://bucket/flat.h5?generation=7", **options)
    expected = {"alt": ["media"], "generation": ["7"], "userProject": ["p"]}
    assert parse_qs(bucket.requests[-1].query) == expected


@pytest.mark.filterwarnings("ignore:BasicAuth")
def test_the_options_of_fsspec_for_http(server):
    session = {"headers": {"X-A": "1", "X-B": "1"}, "timeout": aiohttp.ClientTimeout(60)}
    options = {"headers": {"x-b": "2"}, "params": {"q": "a b"}, "cookies": {"c": "3"}}
    options |= {"auth": aiohttp.BasicAuth("me", "pw"), "block_size": 0, "proxy": server.url}
    check_labels(f"{server.url}/flat.h5", client_kwargs=session, **options)
    for request in server.requests:
        assert request.target == f"{server.url}/flat.h5?q=a+b"  # A proxy is told the whole URL.
        found = [request.headers[name] for name in ("x-a", "x-b", "cookie", "authorization")]
        assert found == ["1", "2", "c=3", "Basic bWU6cHc="]


def test_a_login_that_sets_a_cookie_on_the_way(server):
    def fault(request):
        if request.path == "/login":
            return 302, {"Location": "/flat.h5", "Set-Cookie": "in=1"}, b""
        return None if "cookie" in request.headers else (302, {"Location": "/login"}, b"")

    server.fault = fault
    check_labels(f"{server.url}/flat.h5")


def test_tls_is_verified_against_the_authorities_that_are_named(
    root, tmp_path, monkeypatch, server
):
    certificate, key = write_certificate(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with contextlib.closing(HttpServer(root, tls=tls)) as secure:
        url, s3 = f"{secure.url}/bucket/flat.h5", {"endpoint_url": secure.url, **KEYS}
        for untrusted, options in ((url, {}), ("s3://bucket/flat.h5", s3)):
            with pytest.raises(OSError, match="secure connection failed"):
                check_labels(untrusted, **options)
        assert not secure.requests
        check_labels(url, ssl=False)
        check_labels(url, ssl=ssl.create_default_context(cafile=certificate))
        check_labels("s3://bucket/flat.h5", client_kwargs={"verify": str(certificate)}, **s3)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        check_labels(url)


def test_the_environments_proxy_counts_where_it_did_for_aiohttp(server, monkeypatch):
    for name in ("http_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTP_PROXY", server.url)
    for is_trusted in (False, True):
        server.forget()
        check_labels(f"{server.url}/flat.h5", client_kwargs={"trust_env": is_trusted})
        assert {request.target.startswith("http:") for request in server.requests} == {is_trusted}
