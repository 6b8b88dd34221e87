"""The pull behind proxies, a company's certificate authority and a firewall that blocks Xet."""

import os
import re
import socket
import sys
from pathlib import Path

import pytest
from huggingface_hub import constants, errors
from huggingface_hub.utils import httpx

from openrca_inspect.runtime.pull import tokens, xet
from openrca_inspect.runtime.pull.cache import XET_FALLBACK, Cache
from openrca_inspect.runtime.pull.causes import seconds_to_wait
from openrca_inspect.runtime.pull.network import (
    CERTIFICATE_VARIABLES,
    has_loopback_proxy,
    named_certificates,
)
from testbed.hub_server import EXPIRED_TOKEN
from tests.pull_support import (
    CACHE,
    DAY,
    ONE_DAY,
    TRACE,
    aim_at,
    assert_has_exactly,
    pull,
    refusal,
    size_of,
)

pytestmark = pytest.mark.usefixtures("waits")


@pytest.mark.proxies
@pytest.mark.parametrize("variable", CERTIFICATE_VARIABLES)
def test_a_company_s_certificate_is_trusted(company_hub, certificate, monkeypatch, variable):
    aim_at(company_hub.url, monkeypatch)
    monkeypatch.setenv(variable, str(certificate.parent if "DIR" in variable else certificate))
    pull(*ONE_DAY)
    assert_has_exactly(company_hub, DAY)
    assert "PRIVATE KEY" in certificate.read_text("utf-8")
    assert "PRIVATE KEY" not in named_certificates()


@pytest.mark.proxies
def test_an_unknown_or_misnamed_certificate_is_named_at_once(company_hub, monkeypatch, waits):
    aim_at(company_hub.url, monkeypatch)
    assert "certificate of 127.0.0.1 is not trusted (self-signed" in refusal()
    aim_at(company_hub.url, monkeypatch)
    monkeypatch.setenv("SSL_CERT_FILE", "absent.pem")
    assert "SSL_CERT_FILE, or a variable like it, names no readable PEM file" in refusal()
    assert waits == []


@pytest.mark.proxies
@pytest.mark.parametrize("scheme", ["http", "socks5", "socks5h"])
def test_a_real_proxy_carries_the_pull(company_hub, certificate, proxy, monkeypatch, scheme, waits):
    address = proxy(scheme)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    aim_at(company_hub.url, monkeypatch)
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://user:wrong_secret@{address}")
    assert f"the proxy at {address} refused 127.0.0.1" in refusal()
    assert waits == []
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://user:proxy_secret@{address}")
    pull(*ONE_DAY)
    assert_has_exactly(company_hub, DAY)


def test_a_proxy_that_cannot_be_used_is_named(hub, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setitem(sys.modules, "socksio", None)
        for scheme, reason in {
            "socks5": "pip install socksio",
            "socks": "must begin with http://",
            "http": f"through the proxy at {address} keeps failing",
        }.items():
            aim_at(hub.url, monkeypatch)
            monkeypatch.setenv("all_proxy", f"{scheme}://user:proxy_secret@{address}")
            assert reason in refusal()
    assert hub.requests == []


def test_which_proxies_are_on_loopback(monkeypatch):
    on_loopback = ["http://127.0.0.1:7890/", "LocalHost:3128", "socks5://a:b@c@[::1]:1080"]
    for url in [*on_loopback, "http://localhost:x@proxy.test", "http://127.0.0.1.test:1", ""]:
        monkeypatch.setenv("https_proxy", url)
        assert has_loopback_proxy() == (url in on_loopback)


def test_the_wait_that_the_hub_asks_for_is_kept_within_reason():
    def wait(headers):
        response = httpx.Response(429, headers=headers, request=httpx.Request("GET", "/"))
        return seconds_to_wait(errors.HfHubHTTPError("", response=response), failures=3)

    assert wait({"RateLimit": '"resolvers";r=0;t=55'}) == 55
    assert wait({"Retry-After": "86400"}) == 300
    assert wait({"Retry-After": "Fri, 31 Dec 2027 23:59:59 GMT"}) == 4


@pytest.fixture
def only_the_trace_is_large(hub, monkeypatch):
    monkeypatch.delenv("HF_HUB_DISABLE_XET", raising=False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    for path in set(hub.tables(DAY)) - {TRACE}:
        (hub.root / path).write_bytes(b"timestamp\n")


@pytest.mark.usefixtures("only_the_trace_is_large")
def test_xet_is_used_where_it_works_unless_it_is_turned_off(hub, monkeypatch):
    hub.xet = "works"
    Cache(CACHE).avoid_xet()
    assert Cache(CACHE).avoids_xet()
    os.utime(CACHE / ".openrca/failures/xet", (0, 0))
    assert XET_FALLBACK not in pull(*ONE_DAY)
    assert_has_exactly(hub, DAY)
    assert hub.downloads[TRACE] == 0
    (CACHE / TRACE).unlink()
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    pull(*ONE_DAY)
    assert hub.downloads[TRACE] == 1


@pytest.fixture
def give_token(monkeypatch):
    monkeypatch.setattr(tokens, "_faults", {})

    def give(where, token):
        if where == "HF_TOKEN":
            monkeypatch.setenv(where, token)
            return
        saved = Path("token").absolute()
        saved.write_bytes(token.encode("latin-1"))
        monkeypatch.setenv("HF_TOKEN_PATH", str(saved))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(saved))

    return give


@pytest.mark.usefixtures("only_the_trace_is_large")
@pytest.mark.parametrize(
    ("where", "token", "fault"),
    [
        ("saved", EXPIRED_TOKEN, "saved Hugging Face token has expired"),
        ("saved", "hf_\xff_secret", "saved Hugging Face token cannot be read"),
        ("HF_TOKEN", EXPIRED_TOKEN, "token in HF_TOKEN has expired"),
        ("HF_TOKEN", "“hf_secret”", "token in HF_TOKEN holds characters"),
    ],
)
def test_a_bad_token_does_not_block_a_public_data_set(hub, give_token, caplog, where, token, fault):
    hub.xet = "works"
    give_token(where, token)
    assert XET_FALLBACK not in pull(*ONE_DAY)
    assert_has_exactly(hub, DAY)
    assert hub.downloads[TRACE] == 0
    assert caplog.text.count(fault) == 1
    assert "_secret" not in caplog.text


@pytest.mark.parametrize(
    ("where", "fix"), [("saved", "hf auth login"), ("HF_TOKEN", "Set HF_TOKEN")]
)
def test_an_expired_token_is_named_where_one_is_needed(hub, give_token, waits, where, fix):
    hub.token = "hf_secret"
    give_token(where, EXPIRED_TOKEN)
    assert re.search(f"has expired.*{fix}", refusal())
    assert waits == []


def test_a_refusal_by_the_files_host_is_not_blamed_on_the_token(hub, give_token, caplog):
    give_token("saved", "hf_secret")
    hub.faults[TRACE] = [401]
    assert "where the Hub keeps the file" in refusal(*ONE_DAY)
    assert "expired" not in caplog.text


def test_http_continues_what_a_killed_pull_got_through_xet(hub):
    scratch = (Cache(CACHE).lease(DAY) / "free" / TRACE.replace("/", "+")).with_suffix(".xet")
    (scratch / ".cache").mkdir(parents=True)
    (scratch / ".cache/a.incomplete").write_bytes((hub.root / TRACE).read_bytes()[:1000])
    pull(*ONE_DAY)
    assert_has_exactly(hub, DAY)
    assert hub.bytes_sent[TRACE] == size_of(hub, TRACE) - 1000


@pytest.mark.slow
@pytest.mark.usefixtures("only_the_trace_is_large")
@pytest.mark.parametrize("reach", ["blocked", "half"])
def test_http_takes_over_where_xet_stalls_and_says_so_once(hub, monkeypatch, reach):
    monkeypatch.setattr(xet, "_STALL_SECONDS", 6)
    hub.xet = reach
    assert pull().count(XET_FALLBACK) == 1
    assert_has_exactly(hub, "Bank")
    assert hub.requests.count(("GET", "/xet/token")) == 1
    from_xet = size_of(hub, TRACE) // 2 if reach == "half" else 0
    assert hub.bytes_sent[TRACE] == size_of(hub, TRACE) - from_xet
