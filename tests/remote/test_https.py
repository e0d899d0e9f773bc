"""HTTPS, directly and through a proxy. Both ends are on loopback, in front of the usual server."""

import asyncio
import base64
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
import trustme

from hunch_duckdb import HunchError, judge, load
from tests.specs import spec


@pytest.fixture
def ask(engine, tmp_path, monkeypatch):
    """Asks one row over TLS, and gives what the proxy was told. `{proxy}` in a setting is its address."""
    authority, certificate = trustme.CA(), tmp_path / "certificate.pem"
    authority.cert_pem.write_to_path(certificate)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    told = []

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def forward(reader, writer, port=None):
        replies, requests = await asyncio.open_connection("127.0.0.1", port or urlsplit(engine.url).port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(copy(reader, requests), copy(replies, writer))
        writer.close()
        requests.close()

    async def run(settings):
        server = await asyncio.start_server(forward, "127.0.0.1", 0, ssl=context)
        port = server.sockets[0].getsockname()[1]

        async def tunnel(reader, writer):
            told.append((await reader.readuntil(b"\r\n\r\n")).decode())
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await forward(reader, writer, port)

        proxy = await asyncio.start_server(tunnel, "127.0.0.1", 0)
        usual = {"TYPESAFE_BASE_URL": f"https://127.0.0.1:{port}", "SSL_CERT_FILE": str(certificate)}
        for name, value in (
            usual | dict.fromkeys(("https_proxy", "all_proxy", "no_proxy"), "") | settings
        ).items():
            monkeypatch.setenv(
                name, value.replace("{proxy}", f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
            )
        try:
            await asyncio.to_thread(judge, load(spec()), body="x")
        finally:
            server.close()
            proxy.close()
        return told

    return lambda **settings: asyncio.run(run(settings))


def test_https_trusts_the_named_certificate(ask, engine):
    assert ask() == []
    assert [call.status for call in engine.calls] == [200]


def test_a_proxy_gets_its_password_and_the_server_its_key(ask, engine):
    [told] = ask(https_proxy="http://ann:s%40cret@{proxy}")
    assert told.startswith("CONNECT 127.0.0.1:")
    assert base64.b64encode(b"ann:s@cret").decode() in told
    assert "Bearer" not in told
    [call] = engine.calls
    assert (call.status, "proxy-authorization" in call.headers) == (200, False)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"SSL_CERT_FILE": ""}, "SSL_CERT_FILE"),
        ({"SSL_CERT_FILE": "missing.pem"}, "SSL_CERT_FILE"),
        ({"https_proxy": "http://ann:secret@127.0.0.1:port"}, "HTTPS_PROXY"),
        ({"all_proxy": "socks5://ann:secret@{proxy}"}, "HTTPS_PROXY"),
    ],
)
def test_a_setting_that_cannot_work_is_named(ask, engine, settings, expected, monkeypatch):
    monkeypatch.setattr("hunch_duckdb.remote.sender.ATTEMPTS", 1)
    with pytest.raises(HunchError, match=expected) as raised:
        ask(**settings)
    assert "secret" not in str(raised.value)
    assert engine.calls == []
