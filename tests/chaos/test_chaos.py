"""A short run of both kinds of fault test, and proof that the checker can fail."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from chaos import network
from chaos.checker import History, violations
from chaos.simulation import simulate


@pytest.mark.timeout(400)
def test_real_nodes_lose_nothing_through_every_kind_of_fault(binary, tmp_path):
    if not network.is_possible():
        pytest.skip("needs user namespaces and `ip`")
    command = [sys.executable, "-m", "chaos", "--minutes", "0", "--output", tmp_path]
    assert subprocess.run(command, env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}).returncode == 0


@pytest.mark.parametrize("seed", range(3))
def test_simulated_nodes_lose_nothing(seed):
    assert violations(simulate(seed)) == {}


def test_a_seed_replays_exactly():
    assert simulate(5).events == simulate(5).events


@pytest.mark.parametrize("sabotage", ["no-fsync", "early-confirm"])
def test_a_broker_that_cheats_is_caught_losing_messages(sabotage):
    assert any("lost" in violations(simulate(seed, sabotage)) for seed in range(10))


def sound_history():
    message = {"ms": 100, "queue": "q", "body": 7, "due_ms": 100, "line": "p", "group": "tx"}
    publishes = [{"event": "publish", "id": name, "number": number, **message} for number, name in enumerate("ab", 1)]
    deliveries = [{"event": "deliver", "id": name, "redelivered": False, "consumer": "c", **message} for name in "ab"]
    others = [
        {"event": "fault", "ms": 110, "nodes": [1]},
        {"event": "dropped", "ms": 130, "node": 1, "served_ms": 100, "what": "reset"},
        {"event": "mended", "ms": 120},
        {"event": "confirm", "id": "a"},
        {"event": "settled", "id": "a"},
        {"event": "replica", "at": 1, "state": 1},
        {"event": "leftover", "queue": "q", "ready": 0, "unacked": 0},
    ]
    return [*deliveries, *publishes, *others]


@pytest.mark.parametrize(
    ("rules", "spoil"),
    [
        ([], lambda events: None),
        (["lost", "half_a_transaction"], lambda events: events.pop(0)),
        (["invented"], lambda events: events.append(events[0] | {"id": "z"})),
        (["altered"], lambda events: events[0].update(body=8)),
        (["repeated_unflagged"], lambda events: events.append(events[1])),
        (["acked_twice"], lambda events: events.append({"event": "settled", "id": "a"})),
        (["out_of_order"], lambda events: events.reverse()),
        (["early"], lambda events: events[0].update(ms=50)),
        (["replicas_differ"], lambda events: events.append({"event": "replica", "at": 1, "state": 2})),
        (["left_behind"], lambda events: events[-1].update(unacked=1)),
        (["bystander_dropped"], lambda events: events[5].update(node=2)),
        (["bystander_dropped"], lambda events: events[5].update(served_ms=125)),
        (["proves_nothing"], lambda events: events.pop()),
    ],
)
def test_the_checker_names_each_broken_rule(rules, spoil):
    events = sound_history()
    spoil(events)
    assert list(violations(History(events))) == rules
