"""Several nodes that know each other as peers."""

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from harness.node import Node
from harness.process import LOOPBACK, wait_until


class Cluster:
    """Nodes 1 to `size`, not started yet. As a context manager it starts them, and closes them afterwards."""

    def __init__(
        self,
        directory: Path,
        size: int = 3,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        host_of: Callable[[int], str] = lambda _: LOOPBACK,
    ) -> None:
        self.secret = secrets.token_hex(32)
        env = {"WARREN_CLUSTER_SECRET": self.secret, **(env or {})}
        self.nodes = [Node(directory / f"node-{n}", flags, env, node_id=n, host=host_of(n)) for n in range(1, size + 1)]
        peers = ",".join(f"{node.id}={node.cluster}" for node in self)
        for node in self:
            node.flags += ["--cluster-listen", str(node.cluster), "--node-id", str(node.id), "--peers", peers]

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __getitem__(self, position: int) -> Node:
        return self.nodes[position]

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def amqp_urls(self) -> list[str]:
        return [node.amqp_url for node in self]

    def live(self) -> list[Node]:
        return [node for node in self if node.running and not node.frozen]

    def log(self) -> str:
        """For what whichever node leads at the time says."""
        return "".join(node.log() for node in self)

    def start(self) -> Self:
        """Starts the nodes that are down, and waits until all are ready."""
        for node in self:
            if not node.running:
                node.start(wait=False)
        for node in self:
            node.wait_ready()
        return self

    def kill(self) -> None:
        """`kill -9` of every node at the same moment: none lives to see another die."""
        for node in self.live():
            node.freeze()
        for node in self:
            if node.running:
                node.kill()

    def close(self) -> None:
        for node in self:
            node.close()

    def leader(self) -> Node:
        """Waits until a live node says of itself that it leads."""

        def leads(node: Node) -> bool:
            members = node.get_json("/api/nodes") or []
            return any(member["node_id"] == node.id and member["raft_role"] == "leader" for member in members)

        return wait_until(lambda: next(filter(leads, self.live()), None), "a leader")

    def roles(self) -> list[Node]:
        """The live nodes, leader first: `leader, near, far = cluster.roles()`."""
        leader = self.leader()
        return [leader, *(node for node in self.live() if node is not leader)]
