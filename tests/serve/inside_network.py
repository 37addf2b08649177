"""Cases that need the default ports, or an address that is not loopback. They run in a network namespace."""

import fcntl
import socket
import struct
from pathlib import Path

import pika
import pytest
from pika.exceptions import ProbableAuthenticationError

from harness import BINARY, spawn, wait_until

OUTSIDE = "192.0.2.1"
SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1


@pytest.fixture(scope="module", autouse=True)
def network():
    """Brings up the loopback interface, with a second address that looks like another machine's."""
    with socket.socket() as control:
        with pytest.raises(OSError, match="unreachable"):
            control.connect(("127.0.0.1", 0))  # Only in a new namespace.
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(OUTSIDE))
        fcntl.ioctl(control, SIOCSIFADDR, address)


@pytest.fixture
def serve(new_node, tmp_path, monkeypatch):
    """serve(*flags) runs `warren serve` with no other setting."""
    monkeypatch.chdir(tmp_path)
    node = new_node()
    node.http.number = 15672

    def serve(*flags):
        node.process = spawn([BINARY, "serve", *flags], node.log_file)
        wait_until(node.is_ready, "the node")
        return node

    return serve


def guest(host):
    return pika.BlockingConnection(pika.ConnectionParameters(host))


def test_bare_node_is_durable_and_listens_on_loopback_only(serve):
    node = serve()
    hosts = ["127.0.0.1", "::1"] if Path("/proc/net/if_inet6").exists() else ["127.0.0.1"]
    assert node.listening() == {f"{host}:{port}" for host in hosts for port in (5672, 15672)}
    guest(hosts[0]).channel().queue_declare("kept", durable=True)
    node.kill()
    serve()
    guest(hosts[-1]).channel().queue_declare("kept", passive=True)


def test_guest_gets_in_from_loopback_only(serve):
    serve("--amqp-listen", "0.0.0.0:5672")
    guest("127.0.0.1").close()
    with pytest.raises(ProbableAuthenticationError, match="403"):
        guest(OUTSIDE)
