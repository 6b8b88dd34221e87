"""Fixtures for a company's network: its certificate, a Hub behind it, and real proxy programs."""

import socket
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

PROXY_PROGRAMS = ("openssl", "microsocks", "tinyproxy")


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """One file with the key and the certificate, alone in its folder."""
    path = tmp_path_factory.mktemp("certificates") / "company.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a"
    names = "subjectAltName=IP:127.0.0.1,DNS:localhost"
    words = [*request.split(), "-addext", names, "-keyout", "-"]
    path.write_bytes(subprocess.check_output(words, stderr=subprocess.DEVNULL))
    return path


@pytest.fixture
def company_hub(hub, certificate, monkeypatch):
    from testbed.hub_server import Hub

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    server = Hub(hub.root, tls)
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    yield server
    server.close()


@pytest.fixture
def proxy():
    """Starts a proxy for a scheme that wants user:proxy_secret, and returns its address."""
    from testbed.support import wait_for

    def listens(port):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    def start(scheme):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        settings = f"Listen 127.0.0.1\nPort {port}\nBasicAuth user proxy_secret\nLogLevel Error\n"
        Path("tinyproxy.conf").write_text(settings, encoding="utf-8")
        socks = f"microsocks -i 127.0.0.1 -p {port} -u user -P proxy_secret"
        line = "tinyproxy -d -c tinyproxy.conf" if scheme == "http" else socks
        running.callback(running.enter_context(subprocess.Popen(line.split())).kill)
        wait_for(lambda: listens(port), 10)
        return f"127.0.0.1:{port}"

    with ExitStack() as running:
        yield start
