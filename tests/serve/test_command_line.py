"""`warren serve`: the flags, variables and file that other tooling relies on."""

import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import pytest

from harness import BINARY, spawn, wait_until, warren
from support import drain, publish

SECRET = {"WARREN_CLUSTER_SECRET": "s" * 32}


def refusal(node, *flags, env=None):
    """What a start that must fail says."""
    listen = ["--amqp-listen", str(node.amqp), "--http-listen", str(node.http)]
    result = warren("serve", "--data-dir", node.data_dir, *listen, *flags, env=env)
    assert result.returncode > 0
    assert "panicked" not in result.stderr
    return result.stderr


def status_without_a_login(node, path):
    connection = HTTPConnection("127.0.0.1", node.http.number, timeout=10)
    connection.request("GET", path)
    with connection.getresponse() as response:
        return response.status


def test_flags_override_variables_which_override_the_file(new_node, tmp_path, channel_on):
    node, unused, config = new_node(), new_node(), tmp_path / "warren.toml"
    lines = [f'data-dir = "{node.data_dir}"', f'amqp_listen = "{unused.amqp}"', f'http-listen = "{unused.http}"']
    config.write_text("\r\n".join(lines), encoding="utf-8-sig")
    env = {"WARREN_CONFIG": str(config), "WARREN_AMQP_LISTEN": str(node.amqp), "WARREN_HTTP_LISTEN": str(unused.http)}
    node.process = spawn([BINARY, "serve", "--http-listen", str(node.http)], node.log_file, env)
    node.wait_ready()
    assert channel_on(node).is_open
    assert node.listening() == {str(node.amqp), str(node.http)}
    assert any(node.data_dir.iterdir())


@pytest.mark.parametrize(
    ("flags", "env", "file", "named"),
    [
        (["--data-directory", "x"], {}, "", "--data-directory"),
        ([], {"WARREN_DATADIR": "x"}, "", "WARREN_DATADIR"),
        ([], {}, 'datadir = "x"', "datadir"),
        (["--node-id", "first"], {}, "", "--node-id"),
        ([], {"WARREN_CLUSTER_LISTEN": "5673"}, "", "--cluster-listen"),
        ([], {}, 'peers = "1=nowhere"', "--peers"),
        ([], {}, "memory-limit = 1.0", "memory-limit must be text, a whole number"),
        ([], {}, 'default-user = "admin"\ndefault-pass = 0x1f', "default-pass must be in quotes"),
        ([], {}, "\nnode-id = = 1", "line 2"),
        (["--node-id", "1", "--peers", "1=127.0.0.1:1"], SECRET, "", "--cluster-listen"),
        (["--cluster-listen", "127.0.0.1:0", "--peers", "1=127.0.0.1:1"], SECRET, "", "--node-id"),
        (["--cluster-listen", "127.0.0.1:0"], {}, "", "WARREN_CLUSTER_SECRET"),
        (["--cluster-listen", "127.0.0.1:0"], {"WARREN_CLUSTER_SECRET": "s" * 31}, "", "WARREN_CLUSTER_SECRET"),
    ],
)
def test_wrong_setting_stops_the_start_and_is_named(new_node, tmp_path, flags, env, file, named):
    node, config = new_node(), tmp_path / "warren.toml"
    config.write_text(file)
    assert named in refusal(node, "--config", config, *flags, env=env)
    assert not node.data_dir.exists()


def test_port_that_is_taken_is_named(single, new_node):
    second = new_node()
    assert str(single.amqp) in refusal(second, "--amqp-listen", str(single.amqp))


def test_data_directory_that_is_in_use_or_another_nodes_is_refused_and_unharmed(single, new_node, channel_on):
    channel = channel_on(single)
    channel.queue_declare("kept", durable=True)
    publish(channel, "kept", "m")
    intruder = new_node()
    intruder.data_dir = single.data_dir
    assert "in use" in refusal(intruder)
    assert single.stop() == 0
    assert "belongs to node 1" in refusal(intruder, "--node-id", "2")
    assert drain(channel_on(single.start()), "kept") == ["m"]


def test_cluster_port_without_peers_is_a_cluster_of_node_1(new_node):
    node = new_node(env=SECRET)
    node.flags += ["--cluster-listen", str(node.cluster)]
    node.start()
    assert [member["node_id"] for member in node.get_json("/api/nodes")] == [1]
    assert str(node.cluster) in node.listening()


def test_nodes_form_a_cluster_in_any_order_and_are_healthy_before_they_are_ready(new_cluster, channel_on):
    cluster = new_cluster()
    last = cluster[2].start(wait=False)
    wait_until(lambda: last.request("/healthz")[0] == 200, "the HTTP port")
    assert [status_without_a_login(last, path) for path in ("/healthz", "/readyz")] == [200, 503]
    cluster[1].start(wait=False)
    cluster.start()
    assert [status_without_a_login(node, "/readyz") for node in cluster] == [200] * 3
    channel_on(last).queue_declare("shared")
    publish(channel_on(cluster[1]), "shared", "m")
    assert drain(channel_on(cluster[0]), "shared") == ["m"]


def test_default_ports_and_guest_in_a_network_of_their_own(binary):
    unshare = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this system does not let users make network namespaces")
    subprocess.run(
        [*unshare, sys.executable, "-m", "pytest", Path(__file__).with_name("inside_network.py")], check=True
    )
