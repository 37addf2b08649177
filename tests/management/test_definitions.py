"""Definitions in RabbitMQ's format come in whole or not at all, and go out the same."""

import json
from pathlib import Path

import pytest

from harness import warren
from support import Api, pick

FILE = Path(__file__).with_name("definitions.json")
SHOP, CAFE = ("shop", "test12"), "caf%C3%A9"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_imports_and_what_is_skipped_is_named(single, api, encoding):
    answer = api.post("definitions", FILE.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    skipped = ['"shovel" "upstream"', 'key "ha-mode"', 'queue "clicks"', 'binding from "events" to "clicks"']
    assert [words in item for words, item in zip(skipped, answer.json["skipped"], strict=True)] == [True] * 4
    (queue,) = api.get(f"queues/{CAFE}", login=SHOP).json
    assert pick(queue, "name", "policy", "operator_policy", "effective_policy_definition") == {
        "name": "orders",
        "policy": "all",
        "operator_policy": "cap",
        "effective_policy_definition": {"message-ttl": 60000, "max-length": 500},
    }


def test_an_export_imports_to_the_same(single, api, new_node):
    api.post("definitions", FILE.read_bytes())
    exported, other = api.get("definitions").json, new_node().start()
    other_api = Api(other.http_url, other.login)
    assert other_api.post("definitions", exported).status == 204
    assert other_api.get("definitions").json == exported
    assert [len(exported[kind]) for kind in ("users", "topic_permissions", "parameters", "bindings")] == [2, 1, 2, 1]


@pytest.mark.parametrize(
    ("section", "change", "words"),
    [
        ("users", {"hashing_algorithm": "rabbit_password_hashing_md5"}, 'item 1 of users ("shop")'),
        ("policies", {"definition": {"max-lenght": 1}}, "max-lenght"),
        ("queues", {"arguments": {"x-max-priority": "5"}}, "x-max-priority"),
        ("queues", {"vhost": None}, "with --vhost"),
        ("bindings", {"destination": "missing"}, "no queue 'missing'"),
    ],
)
def test_one_invalid_item_refuses_the_whole_file(single, api, section, change, words):
    definitions, before = json.loads(FILE.read_bytes()), api.get("definitions").json
    definitions[section][0] |= change
    answer = api.post("definitions", definitions)
    assert (answer.status, words in answer.json["reason"]) == (400, True), answer.json
    assert api.get("definitions").json == before


def test_a_new_cluster_starts_with_the_files_definitions_and_no_guest(new_node):
    node = new_node(flags=["--definitions", str(FILE)]).start()
    api = Api(node.http_url, SHOP)
    assert [user["name"] for user in api.get("users").json] == ["shop"]
    assert 'skip queue "clicks"' in node.log()
    api.delete(f"queues/{CAFE}/orders")
    node.restart()
    assert api.get("queues").json == []


def test_a_bad_file_stops_the_start(tmp_path, binary):
    (tmp_path / "bad.json").write_text('{"queues": [{"name": "q", "vhost": "missing"}]}')
    result = warren("serve", "--data-dir", tmp_path / "data", "--definitions", tmp_path / "bad.json")
    assert (result.returncode, "bad.json (--definitions): no vhost 'missing'" in result.stderr) == (1, True)
