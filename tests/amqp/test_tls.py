"""AMQP and HTTP over TLS, with certificates from OpenSSL."""

import ssl
import subprocess
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

import pika
import pytest
from pika.credentials import ExternalCredentials
from pika.exceptions import AMQPConnectionError, AuthenticationError, ProbableAuthenticationError

from harness import Port, warren
from support import Api, eventually, get, publish, round_trip

REFUSED = (AMQPConnectionError, OSError)


class Identity(NamedTuple):
    certificate: Path
    key: Path


@pytest.fixture
def issue(tmp_path):
    """issue(subject, by=None) gives a new certificate, which is an authority unless another issues it."""
    count = iter(range(100))

    def issue(subject, by=None):
        stem = tmp_path / f"identity-{next(count)}"
        identity = Identity(stem.with_suffix(".crt"), stem.with_suffix(".key"))
        command = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-utf8",
            "-days",
            "2",
        ]
        command += ["-subj", subject, "-out", identity.certificate, "-keyout", identity.key]
        if by:
            command += ["-CA", by.certificate, "-CAkey", by.key]
            command += ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"]
        else:
            command += ["-addext", "keyUsage=critical,keyCertSign"]
        subprocess.run(command, check=True, capture_output=True)
        return identity

    return issue


@pytest.fixture
def authority(issue):
    return issue("/CN=authority")


@pytest.fixture
def server(issue, authority):
    return issue("/CN=server", by=authority)


def trusting(authority, identity=None):
    context = ssl.create_default_context(cafile=authority.certificate)
    if identity:
        context.load_cert_chain(*identity)
    return context


@pytest.fixture
def start(new_node, server):
    """start(*flags) gives a node with the further ports `amqps` and `https`."""
    amqps, https = Port(), Port()

    def start(*flags):
        flags += ("--amqps-listen", amqps, "--https-listen", https, "--tls-cert", server[0], "--tls-key", server[1])
        node = new_node(flags=list(map(str, flags))).start()
        node.amqps, node.https = amqps, https
        return node

    yield start
    amqps.release()
    https.release()


@pytest.fixture
def secure(open_connection, authority):
    """secure(node, identity=None, external=False, trusted=authority) gives a channel."""

    def secure(node, identity=None, external=False, trusted=authority):
        options = pika.SSLOptions(trusting(trusted, identity), "127.0.0.1")
        credentials = ExternalCredentials() if external else pika.PlainCredentials(*node.login)
        return open_connection(
            pika.ConnectionParameters("127.0.0.1", node.amqps.number, credentials=credentials, ssl_options=options)
        ).channel()

    return secure


def test_messages_of_any_size_pass_through_tls(start, secure):
    channel = secure(start())
    queue, bodies = channel.queue_declare("").method.queue, [b"", b"m", b"0123456789" * 500_000]
    publish(channel, queue, *bodies)
    assert [get(channel, queue, auto_ack=True).body for _ in bodies] == bodies


def test_https_serves_the_api_and_asks_for_no_client_certificate(start, authority):
    node = start("--tls-client-ca", authority.certificate)
    with urlopen(f"https://{node.https}/readyz", context=trusting(authority)) as response:
        assert response.status == 200


def test_client_on_the_wrong_port_is_refused_and_the_log_says_why(start, secure, open_connection):
    node = start()
    with pytest.raises(REFUSED):
        open_connection(pika.ConnectionParameters("127.0.0.1", node.amqps.number))
    node.amqps = node.amqp
    with pytest.raises(REFUSED):
        secure(node)
    eventually(lambda: "the TLS handshake failed" in node.log() and "it speaks TLS" in node.log())


@pytest.mark.parametrize("optional", [False, True])
def test_client_certificate_must_come_from_the_authority(start, secure, issue, authority, optional):
    node = start("--tls-client-ca", authority.certificate, *["--tls-client-optional"] * optional)
    round_trip(secure(node, issue("/CN=app", by=authority)))
    with pytest.raises(REFUSED):
        secure(node, issue("/CN=app", by=issue("/CN=authority")))
    if optional:
        round_trip(secure(node))
    else:
        with pytest.raises(REFUSED):
            secure(node)


def test_certificate_is_no_login_unless_told_so(start, secure, issue, authority):
    node = start("--tls-client-ca", authority.certificate)
    with pytest.raises(AuthenticationError):
        secure(node, issue("/CN=guest", by=authority), external=True)


@pytest.mark.parametrize(
    ("part", "subject", "user"),
    [
        ("common-name", "/O=Example/CN=café", "café"),
        ("distinguished-name", "/C=DE/O=Example, Inc./CN=café", r"CN=caf\C3\A9,O=Example\, Inc.,C=DE"),
    ],
)
def test_external_logs_in_as_the_user_that_the_certificate_names(start, secure, issue, authority, part, subject, user):
    node = start("--tls-client-ca", authority.certificate, "--tls-login-from", part)
    identity = issue(subject, by=authority)
    with pytest.raises(ProbableAuthenticationError):
        secure(node, identity, external=True)
    permission = {"user": user, "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}
    definitions = {"users": [{"name": user, "password_hash": "", "tags": []}], "permissions": [permission]}
    assert Api(node.http_url, node.login).request("POST", "definitions", definitions).status < 300
    channel = secure(node, identity, external=True)
    channel.confirm_delivery()
    publish(channel, channel.queue_declare("q").method.queue, "m", user_id=user)
    assert get(channel, "q").properties.user_id == user


def test_certificate_with_two_common_names_is_no_login(start, secure, issue, authority):
    node = start("--tls-client-ca", authority.certificate, "--tls-login-from", "common-name")
    with pytest.raises(AuthenticationError):
        secure(node, issue("/CN=guest/CN=other", by=authority), external=True)


def test_renewed_certificate_takes_over_once_its_key_is_there_too(start, secure, issue, server):
    node, successor = start(), issue("/CN=successor")
    renewed, old_channel = issue("/CN=server", by=successor), secure(node)

    def is_trusted_by_successor():
        try:
            return bool(secure(node, trusted=successor))
        except REFUSED:
            return False

    renewed.certificate.replace(server.certificate)
    eventually(lambda: secure(node) and "keeping the previous TLS files" in node.log())
    renewed.key.replace(server.key)
    eventually(is_trusted_by_successor)
    round_trip(old_channel)


def test_pem_files_saved_on_windows_are_read(start, secure, server, authority):
    def from_windows(path):
        return b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n")

    server.certificate.write_bytes(from_windows(server.certificate) + from_windows(authority.certificate))
    server.key.write_bytes(from_windows(server.key))
    round_trip(secure(start()))


def test_unusable_files_stop_the_start_with_their_cause(tmp_path, server, authority):
    locked = tmp_path / "locked.key"
    subprocess.run(
        ["openssl", "pkey", "-in", server.key, "-aes128", "-passout", "pass:word", "-out", locked], check=True
    )
    for certificate, key, words in [
        (tmp_path / "missing", server.key, "missing for TLS: No such file"),
        (server.key, server.key, "no certificate in PEM form"),
        (server.certificate, server.certificate, "no private key in PEM form"),
        (server.certificate, locked, "has a passphrase"),
        (server.certificate, authority.key, "not the key of the first certificate"),
    ]:
        flags = ["--amqps-listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key]
        result = warren("serve", "--data-dir", tmp_path / "data", *flags)
        assert result.returncode != 0 and words in result.stderr
