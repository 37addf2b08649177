"""Pytest fixtures that start nodes. A test fails if one of its nodes panics, and a failure shows their logs."""

from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness import BINARY, Cluster, Node

LOG_TAIL_CHARACTERS = 6000
# The nodes that a test uses, each with the length its log had when the test began.
WATCHED = pytest.StashKey[dict[Node, int]]()


def watch(request: pytest.FixtureRequest, nodes: list[Node]) -> None:
    request.node.stash.setdefault(WATCHED, {}).update({node: len(node.log()) for node in nodes})


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when != "teardown":
        logs = {node: node.log()[start:] for node, start in item.stash.get(WATCHED, {}).items()}
        if report.passed and any("panicked at" in log for log in logs.values()):
            report.outcome, report.longrepr = "failed", "a node panicked"
        if report.failed:
            report.sections += [(f"log of {node}", log[-LOG_TAIL_CHARACTERS:]) for node, log in logs.items() if log]
    return report


@pytest.fixture(scope="session")
def binary() -> Path:
    if not BINARY.exists():
        pytest.fail(f"{BINARY} is missing: run `cargo build`, or set BROKER_BINARY", pytrace=False)
    return BINARY


@pytest.fixture
def new_node(binary: Path, request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Callable[..., Node]]:
    """new_node(flags=(), env=None, wrapper=(), node_id=1) gives a node that is not started yet."""
    nodes: list[Node] = []

    def new_node(**options: Any) -> Node:
        nodes.append(Node(tmp_path / f"single-{len(nodes)}", **options))
        watch(request, nodes[-1:])
        return nodes[-1]

    yield new_node
    for node in nodes:
        node.close()


@pytest.fixture
def new_cluster(binary: Path, request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Callable[..., Cluster]]:
    """new_cluster(size=3, flags=(), env=None) gives a cluster that is not started yet."""
    clusters: list[Cluster] = []

    def new_cluster(**options: Any) -> Cluster:
        clusters.append(Cluster(tmp_path / f"cluster-{len(clusters)}", **options))
        watch(request, clusters[-1].nodes)
        return clusters[-1]

    yield new_cluster
    for cluster in clusters:
        cluster.close()


@pytest.fixture
def single(new_node: Callable[..., Node]) -> Node:
    """One running node of this test's own."""
    return new_node().start()


@pytest.fixture
def cluster(new_cluster: Callable[..., Cluster]) -> Cluster:
    """Three running nodes of this test's own, to kill, freeze or wipe."""
    return new_cluster().start()


@pytest.fixture(scope="session")
def session_cluster(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    with Cluster(tmp_path_factory.mktemp("shared")) as cluster:
        yield cluster


@pytest.fixture
def shared_cluster(request: pytest.FixtureRequest, session_cluster: Cluster) -> Cluster:
    """Three running nodes that serve one test after another. Leave them running, and use names of your own."""
    watch(request, session_cluster.nodes)
    return session_cluster
