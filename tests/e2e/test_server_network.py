"""TLS, a prefix for the routes, and the CORS flags."""

import http.client
import socket
import ssl
import subprocess
from contextlib import closing

import pytest
from programs import quern_error
from scripted_model import BLANK_LINE
from servers import HOST, Endpoint, Server


def certify(folder, name):
    """Gives the files of a new certificate for HOST, and of its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    names = ["-subj", "/CN=quern", "-addext", f"subjectAltName=IP:{HOST}"]
    subprocess.run([*command, *names, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


class SecureEndpoint(Endpoint):
    def __init__(self, port, certificate):
        super().__init__(port)
        self.context = ssl.create_default_context(cafile=certificate)

    def connect(self):
        return http.client.HTTPSConnection(HOST, self.port, timeout=120, context=self.context)


@pytest.fixture(scope="module")
def secure(scripted_model, tmp_path_factory):
    certificate, key = certify(tmp_path_factory.mktemp("tls"), "own")
    with Server(scripted_model, "--ssl-cert-file", certificate, "--ssl-key-file", key, "--temp", 0) as server:
        assert "listening on https://" in server.log
        yield SecureEndpoint(server.port, certificate)


def test_tls_carries_streams_large_bodies_and_several_requests(secure):
    assert (
        "".join(event["content"] for event in secure.events("/completion", {"prompt": BLANK_LINE})) == "Hello there!!"
    )
    assert secure.json("/tokenize", {"content": "a b" * 30_000})["tokens"] == [97, 32, 98] * 30_000
    assert secure.request("/tokenize", bytes(17 << 20)).status == 413
    with closing(secure.connect()) as connection:
        for _ in range(2):
            connection.request("GET", "/health")
            assert connection.getresponse().read() == b'{"status":"ok"}'


def test_tls_marks_the_end_of_a_stream_that_has_no_length(secure):
    body = b'{"prompt": "a", "n_predict": 1, "stream": true}'
    plain = socket.create_connection((HOST, secure.port), timeout=60)
    with secure.context.wrap_socket(plain, server_hostname=HOST, suppress_ragged_eofs=False) as client:
        client.sendall(b"POST /completion HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        assert b'"stop":true' in client.makefile("rb").read()


def test_a_client_without_tls_gets_no_answer_and_holds_up_no_other(secure):
    with socket.create_connection((HOST, secure.port)):
        with pytest.raises((http.client.HTTPException, ConnectionError)):
            Endpoint(secure.port).request("/health")
        secure.json("/health")


def test_bad_flags_stop_the_start(scripted_model, tmp_path):
    (certificate, key), (_, other) = certify(tmp_path, "own"), certify(tmp_path, "other")
    for flags, words in [
        (["--ssl-key-file", key], "needs both"),
        (["--ssl-cert-file", tmp_path / "none", "--ssl-key-file", key], "No such file"),
        (["--ssl-cert-file", key, "--ssl-key-file", key], "certificate is not"),
        (["--ssl-cert-file", certificate, "--ssl-key-file", other], "key is not the certificate's"),
        (["--api-prefix", "//app.test"], "not a path"),
        (["--cors-headers", "a\r\nb: c"], "only letters"),
    ]:
        assert words in quern_error("serve", "-m", scripted_model, "--port", 0, *flags, timeout=30)


def test_a_prefix_moves_every_route(scripted_model):
    with Server(scripted_model, "--api-prefix", "/my/llm/") as server:
        for path, body in [("/health", None), ("/", None), ("/chat.js", None), ("/v1/tokenize", {"content": "a"})]:
            assert [server.request(start + path, body).status for start in ("/my/llm", "", "/my/llms")] == [
                200,
                404,
                404,
            ]
        assert server.request("/my/llm").getheader("Location") == "/my/llm/"
        assert server.json("/my/llm/v1/messages", {}, 400)["type"] == "error"


def test_the_cors_flags_hold_even_with_a_key(scripted_model):
    def ask(server, origin):
        return server.request("/tokenize", None, {"Origin": origin}, "OPTIONS")

    with Server(scripted_model, "--api-key", "k") as server:
        answer = ask(server, "http://other.test")
        assert (answer.status, answer.getheader("Access-Control-Allow-Credentials")) == (204, None)
    flags = ["--cors-methods", "POST", "--cors-headers", "X-Api-Key", "--cors-credentials"]
    with Server(scripted_model, "--api-key", "k", "--cors-origins", "http://a.test, http://b.test", *flags) as server:
        answer = ask(server, "http://b.test")
        allowed = [
            answer.getheader(f"Access-Control-Allow-{x}") for x in ("Origin", "Methods", "Headers", "Credentials")
        ]
        assert allowed == ["http://b.test", "POST", "X-Api-Key", "true"]
        assert (ask(server, "http://other.test").status, ask(server, server.url).status) == (403, 204)
    with Server(scripted_model, "--api-key", "k", "--cors-origins", "localhost") as server:
        assert (ask(server, "http://localhost:3000").status, ask(server, server.url).status) == (403, 204)
    with Server(scripted_model, "--cors-origins", "localhost") as server:
        for use, status in [("image", 403), ("document", 200)]:
            assert server.request("/", None, {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": use}).status == status
