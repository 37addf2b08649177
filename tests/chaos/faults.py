"""What is done to the nodes. After each fault the cluster is mended, and has to become whole by itself."""

import os
import random
import time
from collections.abc import Callable
from contextlib import suppress

from chaos import network
from harness import Cluster, Node, wait_until

# Time for a node to read all its files, so that one damage is found before the next is done.
SCRUB_SECONDS = 4


def linger(most_seconds: float = 7) -> None:
    """Sometimes shorter than an election, and sometimes longer than a lease."""
    time.sleep(random.choice([0.1, 0.3, 1]) * random.uniform(0, most_seconds))


def isolate(victim: Node, others: list[Node]) -> None:
    for other in others:
        network.cut(victim, other)
        network.cut(other, victim)


def kill_one(cluster: Cluster, victim: Node, others: list[Node]) -> None:
    victim.kill()


def kill_two(cluster: Cluster, victim: Node, others: list[Node]) -> None:
    victim.kill()
    time.sleep(random.uniform(0, 0.1))
    others[0].kill()


def kill_all(cluster: Cluster, victim: Node, others: list[Node]) -> None:
    cluster.kill()


def stop(cluster: Cluster, victim: Node, others: list[Node]) -> None:
    victim.stop()


def freeze(cluster: Cluster, victim: Node, others: list[Node]) -> None:
    victim.freeze()


def freeze_one_and_kill_another(cluster: Cluster, victim: Node, others: list[Node]) -> None:
    victim.freeze()
    linger(2)
    others[0].restart(wait=False)


def cut_off(cluster: Cluster, victim: Node, others: list[Node]) -> None:
    isolate(victim, others)


def cut_one_link(cluster: Cluster, victim: Node, others: list[Node]) -> None:
    isolate(victim, others[:1])


def cut_one_way(cluster: Cluster, victim: Node, others: list[Node]) -> None:
    is_deaf = random.random() < 0.5
    for other in others:
        network.cut(*((other, victim) if is_deaf else (victim, other)))


def flap(cluster: Cluster, victim: Node, others: list[Node]) -> None:
    for _ in range(4):
        isolate(victim, others)
        linger(1.5)
        network.heal(cluster)
        linger(0.5)


def wipe(cluster: Cluster, victim: Node, others: list[Node]) -> None:
    """Also strikes one end of the transfer that refills it."""
    victim.kill()
    victim.wipe()
    victim.start(wait=False)
    time.sleep(random.uniform(0.8, 1.3))
    random.choice([victim, *others]).kill()


def damage(cluster: Cluster, victim: Node, others: list[Node]) -> None:
    victim.kill()
    path = random.choice([path for path in victim.data_dir.rglob("*") if path.is_file() and path.stat().st_size])
    content = bytearray(path.read_bytes())
    offset = random.randrange(max(1, len(content.rstrip(b"\0"))))
    if random.random() < 0.5:
        os.truncate(path, offset)
    else:
        content[offset] ^= 1 << random.randrange(8)
        path.write_bytes(content)
    mend(cluster)
    time.sleep(SCRUB_SECONDS)


def fill_disk(cluster: Cluster, victim: Node, others: list[Node]) -> None:
    for _ in range(random.randint(1, 3)):
        with (network.disk_of(victim) / "filler").open("ab", buffering=0) as filler, suppress(OSError):
            while True:
                filler.write(bytes(1 << 20))
        time.sleep(0.2)


FAULTS: list[Callable[[Cluster, Node, list[Node]], None]] = [
    kill_one,
    kill_two,
    kill_all,
    stop,
    freeze,
    freeze_one_and_kill_another,
    cut_off,
    cut_one_link,
    cut_one_way,
    flap,
    wipe,
    damage,
    fill_disk,
]

# With these the other two nodes keep a majority and each other, so their clients must stay connected.
SPARING_THE_OTHERS = {kill_one, stop, freeze, cut_off, cut_one_way, flap, damage, fill_disk}


def is_whole(cluster: Cluster) -> bool:
    def sees_all(node: Node) -> bool:
        members = node.get_json("/api/nodes") or []
        return [member["caught_up"] and member["raft_role"] != "learner" for member in members] == [True] * 3

    return all(node.is_ready() and sees_all(node) for node in cluster)


def mend(cluster: Cluster) -> None:
    network.heal(cluster)
    for node in cluster:
        (network.disk_of(node) / "filler").unlink(missing_ok=True)
        if node.frozen:
            node.thaw()

    def has_recovered() -> bool:
        for node in cluster:
            if not node.running:
                node.start(wait=False)
        return is_whole(cluster)

    wait_until(has_recovered, "the cluster to become whole")
