"""Docker, and a load whose history is checked."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from chaos.checker import History, violations
from chaos.clients import CONSUMED, Load
from harness import wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
    return result.stdout.strip()


def ask(container, *command):
    """What a `warren` command in the container prints as JSON, or None if it fails."""
    result = subprocess.run(["docker", "exec", container, "warren", *command, "--json"], capture_output=True)
    return None if result.returncode else json.loads(result.stdout)


def wait_for_voters(container, count):
    def are_there():
        nodes = ask(container, "nodes") or []
        return [node["caught_up"] and node["raft_role"] != "learner" for node in nodes] == [True] * count

    wait_until(are_there, f"{count} voters")


@contextmanager
def losing_nothing(urls, containers):
    """Runs clients on these nodes meanwhile. `containers()` names the nodes at the end."""
    load = Load(urls)
    load.start()
    try:
        load.advance(50)
        yield load
        load.stop_publishing()

        def is_drained():
            history = History(load.events)
            is_delivered = all(event["id"] in history.delivered for event in history.of["confirm"])
            return is_delivered and not any(queue["messages"] for queue in ask(containers()[0], "queues"))

        wait_until(is_drained, "every confirmed message")
    finally:
        load.stop()
    for container in containers():
        queues = [queue for queue in ask(container, "queues") if queue["name"] in CONSUMED]
        load.record("replica", at="the end", state=str([queue["message_stats"]["ack"] for queue in queues]))
        for queue in queues:
            load.record("leftover", queue=queue["name"], ready=0, unacked=queue["messages_unacknowledged"])
    found = violations(History(load.events))
    assert found == {}, found
