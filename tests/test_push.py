"""`sonde push`, against a stand-in for Pyroscope on loopback."""
import base64
import socket
from pathlib import Path

import pytest
from pyroscope_stand_in import StandIn
from support import needs, needs_pprof, pprof, run, sonde


@pytest.fixture
def server():
    Path("in").write_text("main;parse 30\nmain;emit 10\n")
    with StandIn() as stand_in:
        yield stand_in


def push(url, *flags, **options):
    return sonde("push", "in", "--url", url, *flags, **options)


def test_labels_tenant_and_names_arrive(server):
    push(server.url + "/", "--service", "api", "--label", "region=eu=1", "--tenant", "team-a")
    [sent] = server.pushes
    assert sent.labels == {"__name__": "process_samples", "service_name": "api", "region": "eu=1"}
    assert sent.headers["X-Scope-OrgID"] == "team-a" and "Authorization" not in sent.headers
    assert (sent.total, sent.functions) == (40, {"main", "parse", "emit"})


@needs_pprof
def test_pprof_reads_the_payload(server):
    push(server.url)
    Path("sent.pb.gz").write_bytes(server.pushes[0].pprof)
    top = [line.split() for line in pprof("-top", "sent.pb.gz").stdout.splitlines()]
    assert [(row[-1], row[0], row[3]) for row in top[-3:]] == [
        ("parse", "30", "30"),
        ("emit", "10", "10"),
        ("main", "0", "40"),
    ]


def test_a_large_profile_is_split_to_fit(server):
    with open("in", "w") as file:
        file.writelines(f"main;a{i % 200};b{i // 200} 2\n" for i in range(20_000))
        file.writelines(f"main;{'long_' * 200}{i} 1\n" for i in range(2_200))
    push(server.url)
    assert sum(sent.total for sent in server.pushes) == 42_200
    assert len({sent.id for sent in server.pushes}) == server.attempts >= 3


def test_credentials_come_from_a_file_or_the_environment(server):
    Path("secret").write_bytes(b"\xef\xbb\xbfuser:pass word\r\n\r\n")
    push(server.url, "--credentials", "secret")
    push(server.url, env={"SONDE_PUSH_CREDENTIALS": "token"})
    assert [sent.headers["Authorization"] for sent in server.pushes] == [
        "Basic " + base64.b64encode(b"user:pass word").decode(), "Bearer token"]
    refusal = push(server.url.replace("//", "//user:hunter2@"), status=2).stderr
    assert "SONDE_PUSH_CREDENTIALS" in refusal and "hunter2" not in refusal
    assert "one line" in push(server.url, env={"SONDE_PUSH_CREDENTIALS": "a\r\nX-Other: b"}, status=1).stderr
    assert server.attempts == 2


@pytest.mark.parametrize("flags", [["--tenant", "a\r\nX-Other: b"], ["--label", "no-equals"], ["--label", "__name__=x"],
                                   ["--label", "a=1", "--label", "a=2"], ["--service", ""], ["--url", "file:///in"]])
def test_what_the_server_would_refuse_is_not_sent(server, flags):
    push(server.url, *flags, status=2)
    assert server.attempts == 0


@pytest.mark.threaded
def test_only_what_can_succeed_is_tried_again(server):
    server.statuses = [429, 503]
    push(server.url, "--retry-for", "60")
    assert (server.attempts, len(server.pushes)) == (3, 1)
    for status in (307, 400, 401, 413):
        server.attempts, server.usual_status = 0, status
        message = push(server.url, status=1).stderr
        assert f"answered {status}" in message and "\x1b" not in message and server.attempts == 1


def test_a_server_that_is_down(server):
    with socket.socket() as bound_but_deaf:
        bound_but_deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound_but_deaf.getsockname()[1]}"
        assert "nothing was sent" in push(url, "--retry-for", "0.7", status=1).stderr


@needs("openssl")
def test_tls_is_verified(server):
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key", "-out", "authority")
    Path("both").write_text(Path("key").read_text() + Path("authority").read_text())
    with StandIn("both") as secure:
        assert "--ca-file" in push(secure.url, status=1).stderr
        assert secure.attempts == 0
        push(secure.url, "--ca-file", "authority")
        assert secure.pushes[0].total == 40
