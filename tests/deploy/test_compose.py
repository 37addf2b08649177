"""The real compose file, with clients on all three nodes."""

import json
import os
import re
from functools import partial

import pika
import pytest

from deploy.containers import DEPLOY, ask, losing_nothing, run, wait_for_voters
from harness import Port
from support import unique

SERVICES = ["warren-0", "warren-1", "warren-2"]


@pytest.fixture
def compose(image, tmp_path):
    """compose(*arguments, **variables) runs deploy/compose for a project and ports of this test's own."""
    ports = {f"{kind}_PORT_{n}": Port() for kind in ("AMQP", "HTTP") for n in range(3)}
    settings = {"IMAGE": image, "COMPOSE_PROJECT_NAME": unique(), "SECRETS_FILE": str(tmp_path / "secrets")}
    env = os.environ | settings | {name: str(port.number) for name, port in ports.items()}

    def compose(*arguments, **variables):
        return run(DEPLOY / "compose", *arguments, env=env | variables)

    yield compose
    for demo in ("", "1"):
        compose("down", "--volumes", DEMO=demo)


def inspect(container):
    return json.loads(run("docker", "inspect", container))[0]


@pytest.mark.timeout(400)
def test_nothing_is_lost_through_what_happens_to_containers(compose):
    said = compose("start")
    password = said.split()[-1]
    urls = [f"amqp://admin:{password}@{address}/%2f" for address in re.findall(r"amqp://(127.0.0.1:\d+)", said)]
    container = partial(compose, "ps", "-q")

    def recovers():
        compose("start")
        wait_for_voters(container("warren-0"), 3)
        load.advance(50)

    with losing_nothing(urls, lambda: container().split()) as load:
        load.record("fault", what="each container in turn, and then all", nodes=[1, 2, 3])
        (leader,) = (node for node in ask(container("warren-0"), "nodes") if node["raft_role"] == "leader")
        run("docker", "kill", container(SERVICES[leader["node_id"] - 1]))
        load.advance(50)
        recovers()

        moving = container("warren-1")
        ((network, before),) = inspect(moving)["NetworkSettings"]["Networks"].items()
        run("docker", "network", "disconnect", network, moving)
        load.advance(50)
        # Another container takes the address meanwhile.
        squatter = run("docker", "run", "--detach", "--rm", "--network", network, inspect(moving)["Image"])
        run("docker", "network", "connect", "--alias", "warren-1", network, moving)
        run("docker", "kill", squatter)
        assert inspect(moving)["NetworkSettings"]["Networks"][network]["IPAddress"] != before["IPAddress"]
        recovers()

        (volume,) = inspect(container("warren-2"))["Mounts"]
        run("docker", "rm", "--force", container("warren-2"))
        run("docker", "volume", "rm", volume["Name"])
        recovers()

        for service in SERVICES:
            run("docker", "restart", container(service))
            recovers()

        compose("down")
        recovers()


def test_the_demo_admits_guest(compose):
    address = re.search(r"amqp://\S+", compose("start", DEMO="1"))[0]
    with pika.BlockingConnection(pika.URLParameters(address)) as connection:
        assert connection.channel().queue_declare("hello").method.queue == "hello"
