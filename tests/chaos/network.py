"""Gives each node a network namespace and a small disk of its own. It needs no root, and leaves nothing behind."""

import os
import subprocess
import sys
from pathlib import Path

from harness import Cluster, Node

UNSHARE = ["unshare", "--map-root-user", "--net", "--mount"]
DISK_MEGABYTES = 200


def run(command: str) -> None:
    subprocess.run(command.split(), check=True)


def is_possible() -> bool:
    probe = [*UNSHARE, "ip", "link", "add", "probe", "type", "veth"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


def enter_sandbox() -> None:
    """Starts this program again in namespaces of its own, unless it is in them."""
    if os.environ.get("CHAOS_SANDBOX") != "1":
        os.execvpe("unshare", [*UNSHARE, *sys.orig_argv], os.environ | {"CHAOS_SANDBOX": "1"})
    for command in ("mount -t tmpfs none /run", "ip link set lo up", "ip link add switch up type bridge"):
        run(command)
    run("ip address add 10.0.0.254/24 dev switch")


def host(node_id: int) -> str:
    return f"10.0.0.{node_id}"


def separate(cluster: Cluster) -> None:
    for node in cluster:
        name, disk = f"node{node.id}", node.data_dir.with_name("disk")
        run(f"ip netns add {name}")
        run(f"ip link add {name} up master switch type veth peer name eth0 netns {name}")
        for command in (f"address add {host(node.id)}/24 dev eth0", "link set eth0 up", "link set lo up"):
            run(f"ip -n {name} {command}")
        disk.mkdir()
        run(f"mount -t tmpfs -o size={DISK_MEGABYTES}m none {disk}")
        node.data_dir, node.wrapper = disk / "data", ["ip", "netns", "exec", name]


def disk_of(node: Node) -> Path:
    return node.data_dir.parent


def cut(source: Node, target: Node) -> None:
    """Packets in this one direction vanish, since they go to a hardware address that nobody has."""
    run(f"ip -n node{source.id} neighbour replace {host(target.id)} lladdr 02:00:00:00:00:00 dev eth0 nud permanent")


def heal(cluster: Cluster) -> None:
    for node in cluster:
        run(f"ip -n node{node.id} neighbour flush dev eth0 nud all")
