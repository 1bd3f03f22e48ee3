"""The service with tokens and mutual TLS, against the stock exporters, the commands and Chromium."""

import os
import socket
import ssl
import subprocess
import sys
import threading
from types import SimpleNamespace

import grpc
import httpx
import pytest
import trustme
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc
from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult

from spangauge.config import Settings
from spangauge.service import Service
from tests.support.browser import open_page, run_browser
from tests.support.otlp import span, traces
from tests.support.service import wait_until

SEND, READ = "send-0123456789abcdef", "read-0123456789abcdef"
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, authority, clients = tmp_path_factory.mktemp("tls"), trustme.CA(), trustme.CA()
    server = authority.issue_cert("127.0.0.1")
    contents = {
        "ca": authority.cert_pem.bytes(),
        "cert": server.cert_chain_pems[0].bytes(),
        "key": server.private_key_pem.bytes(),
        "client_ca": clients.cert_pem.bytes(),
        "client": clients.issue_cert("agent.test").private_key_and_cert_chain_pem.bytes(),
        "stranger": authority.issue_cert("agent.test").private_key_and_cert_chain_pem.bytes(),
        "send": f"{SEND}\n".encode(),
        "read": f"{READ}\n".encode(),
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return SimpleNamespace(**{name: str(folder / name) for name in contents})


def serve(data_dir, files, **tls):
    ports = {"grpc_port": 0, "http_port": 0, "web_port": 0}
    tokens = {"send_token_file": files.send, "read_token_file": files.read}
    return Service(
        Settings(data_dir=data_dir, scorers=[], assembly={"settle": 0}, tls=tls, **ports, **tokens)
    )


@pytest.fixture(scope="module")
def service(tmp_path_factory, files):
    tls = {"cert_file": files.cert, "key_file": files.key, "client_ca_file": files.client_ca}
    with serve(tmp_path_factory.mktemp("data"), files, **tls) as running:
        yield running


@pytest.fixture(scope="module")
def plain(tmp_path_factory, files):
    with serve(tmp_path_factory.mktemp("data"), files) as running:
        yield running


def get(service, files, path, **query):
    url, trust = f"https://127.0.0.1:{service.web_port}{path}", ssl.create_default_context(cafile=files.ca)
    headers = {"Authorization": f"Bearer {READ}"}
    return httpx.get(url, params=query, headers=headers, verify=trust, trust_env=False)


def export(monkeypatch, transport, service, timeout=20, **variables):
    """Sends one run, with the exporter set up by variables alone. Gives its trace id if it was taken."""
    port = getattr(service, f"{transport}_port")
    for name, value in {"ENDPOINT": f"https://127.0.0.1:{port}", **variables}.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):  # requests prefers these to the exporter's own
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "helper"}
    root = TracerProvider().get_tracer("test").start_span("invoke_agent helper", attributes=attributes)
    root.end()
    exporter = {"grpc": over_grpc, "http": over_http}[transport].OTLPSpanExporter(timeout=timeout)
    result = exporter.export([root])
    exporter.shutdown()
    return f"{root.context.trace_id:032x}" if result is SpanExportResult.SUCCESS else None


def shown(files, token, identity):
    certificate = (
        dict.fromkeys(("CLIENT_CERTIFICATE", "CLIENT_KEY"), vars(files)[identity]) if identity else {}
    )
    return {"CERTIFICATE": files.ca, "HEADERS": f"authorization=Bearer%20{token}", **certificate}


def refused(service, transport, reason="unauthenticated"):
    labels = {"transport": transport, "reason": reason}
    return service.registry.get_sample_value("spangauge_requests_refused_total", labels)


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_the_stock_exporter_sends_with_a_token_and_a_certificate(monkeypatch, service, files, transport):
    trace_id = export(monkeypatch, transport, service, **shown(files, SEND, "client"))
    assert trace_id
    (run,) = wait_until(lambda: get(service, files, "/api/v1/runs", trace_id=trace_id).json()["runs"])
    assert run["agent"] == "helper"


@pytest.mark.parametrize("transport", ["grpc", "http"])
@pytest.mark.parametrize(("token", "identity"), [(READ, "client"), (SEND, None), (SEND, "stranger")])
def test_either_alone_is_not_enough(monkeypatch, caplog, service, files, transport, token, identity):
    patience = 20 if token == READ else 0.5  # an exporter repeats a failed handshake until its timeout
    before = refused(service, transport)
    assert export(monkeypatch, transport, service, patience, **shown(files, token, identity)) is None
    assert refused(service, transport) - before == (token == READ)
    assert token not in caplog.text + get(service, files, "/metrics").text


@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_tls_without_client_certificates_and_a_plain_web_port(monkeypatch, tmp_path, files, transport):
    with serve(tmp_path, files, cert_file=files.cert, key_file=files.key, web=False) as running:
        assert export(monkeypatch, transport, running, **shown(files, SEND, None))
        assert httpx.get(f"http://127.0.0.1:{running.web_port}/readyz", trust_env=False).is_success


@pytest.mark.parametrize(
    ("host", "token", "status"), [("host.docker.internal", READ, b"401"), ("other.example", SEND, b"403")]
)
def test_http_refuses_before_the_body_comes(plain, host, token, status):
    lines = ["POST /v1/traces HTTP/1.1", f"Host: {host}", f"Authorization: Bearer {token}"]
    lines += ["Content-Type: application/json", "Content-Length: 1000000", "", ""]
    with socket.create_connection(("127.0.0.1", plain.http_port), timeout=10) as connection:
        connection.sendall("\r\n".join(lines).encode())
        assert connection.recv(4096).split()[1] == status


def test_grpc_refuses_before_the_message_comes(plain):
    answered = threading.Event()

    def nothing_yet():
        answered.wait(20)
        yield b""

    with grpc.insecure_channel(f"127.0.0.1:{plain.grpc_port}", [("grpc.enable_http_proxy", 0)]) as channel:
        refusal = channel.stream_unary(EXPORT).future(nothing_yet(), timeout=10).exception()
        answered.set()
    assert refusal.code() is grpc.StatusCode.UNAUTHENTICATED
    assert "OTEL_EXPORTER_OTLP_HEADERS" in refusal.details()


def command(*arguments, **variables):
    environ = os.environ | {f"SPANGAUGE_{name}": value for name, value in variables.items()}
    arguments = [sys.executable, "-m", "spangauge", *map(str, arguments)]
    done = subprocess.run(arguments, env=environ, capture_output=True, text=True, timeout=60)
    said = " ".join((done.stdout + done.stderr).split())
    assert not any(unwanted in said for unwanted in (SEND, READ, "Traceback"))
    return said


@pytest.mark.slow
def test_the_commands_pass_credentials_and_say_which_is_missing(service, files, tmp_path):
    file = tmp_path / "traces.pb"
    file.write_bytes(traces(span()))
    send = ["send", file, "--endpoint", f"https://127.0.0.1:{service.http_port}"]
    assert "--ca-file" in command(*send)
    assert "--cert-file" in command(*send, CA_FILE=files.ca)
    assert "use https://" in command(*send[:-1], f"127.0.0.1:{service.http_port}")
    send += ["--ca-file", files.ca, "--cert-file", files.client]
    assert "SPANGAUGE_SEND_TOKEN" in command(*send, READ_TOKEN=READ)
    assert "1 span and 0 log records accepted" in command(*send, SEND_TOKEN=f"{SEND}\n")

    web = ["--url", f"https://127.0.0.1:{service.web_port}", "--ca-file", files.ca]
    for asked in (["compare", *web], ["export", "-o", "-", *web]):
        assert "SPANGAUGE_READ_TOKEN" in command(*asked, SEND_TOKEN=SEND)
        answer = get(service, files, f"/api/v1/{asked[0]}").json()["detail"]
        assert answer in command(*asked, "--token-file", files.read)
    assert "with the read token" in command("check-config", SEND_TOKEN=SEND, READ_TOKEN=READ)


@pytest.mark.slow
def test_a_person_signs_in_and_out(service):
    base = f"https://127.0.0.1:{service.web_port}"
    with run_browser() as browser, open_page(browser, base, ignore_https_errors=True) as page:
        page.goto("/runs?agent=helper#content")
        page.get_by_label("Read token").fill(READ)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url(f"{base}/runs?agent=helper#content")
        (cookie,) = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["path"]) == (True, True, "/")
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url(f"{base}/sign-in")
        page.go_back()
        page.get_by_label("Read token").wait_for()
