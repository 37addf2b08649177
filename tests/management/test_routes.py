"""Every route refuses whom it should, and a bad request gets a 4xx that names the cause."""

import re
from urllib.parse import quote

import pytest

from support import drain, eventually, publish, unique

pytestmark = pytest.mark.http
EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}
# Written apart from the server's own table, as "METHOD path".
FOR_ADMINISTRATORS = re.compile(
    r".* /api/(users|permissions|topic-permissions|definitions|backup)|.*/(topic-)?permissions$"
    r"|(PUT|DELETE) /api/(vhosts|vhost-limits|operator-policies|cluster-name|nodes)"
)
FOR_MONITORS = re.compile(r"GET (/api/nodes|/metrics)")


@pytest.fixture
def walk(api, vhost, enter):
    """walk(login) gives each route's answer, about things in `vhost` that are all named secret-thing."""
    channel = enter(vhost)
    channel.queue_declare("secret-thing", durable=True)
    channel.exchange_declare("secret-thing")
    channel.queue_bind("secret-thing", "secret-thing", "secret-thing")
    publish(channel, "secret-thing", "kept")
    channel.basic_consume(channel.queue_declare("secret-thing-2").method.queue, print)
    api.create(f"policies/{vhost}/secret-thing", {"pattern": "^$", "definition": {"max-length": 1}})
    connection = api.get(f"vhosts/{vhost}/connections").json[0]["name"]
    names = {"vhost": vhost, "kind": "q", "user": "guest", "connection": connection, "channel": f"{connection} (1)"}

    def walk(login):
        routes = api.get("").json
        assert len(routes) > 100
        for route in routes:
            path = re.sub(r"{(\w+)}", lambda part: quote(names.get(part[1], "secret-thing"), safe=""), route["path"])
            yield f"{route['method']} {route['path']}", api.request(route["method"], path, {}, login=login)

    yield walk
    assert drain(channel, "secret-thing") == ["kept"]


def test_every_route_refuses_no_login_a_wrong_one_and_a_user_without_tags(walk, api, user, vhost):
    api.create(f"permissions/{vhost}/{user[0]}", EVERYTHING)
    for login in ((), ("guest", "wrong"), ("nobody", ""), user):
        assert {route: answer.status for route, answer in walk(login) if answer.status != 401} == {}


@pytest.mark.parametrize("tag", ["management", "policymaker"])
def test_a_user_of_another_vhost_neither_sees_nor_changes_anything(walk, api, user, vhost, new_vhost, tag):
    api.create(f"users/{user[0]}", {"tags": tag})
    api.create(f"permissions/{new_vhost()}/{user[0]}", EVERYTHING)
    for route, answer in walk(user):
        if "{vhost}" in route or FOR_ADMINISTRATORS.match(route) or FOR_MONITORS.match(route):
            assert answer.status == 401, route
        elif "{connection}" in route or "{channel}" in route:
            assert answer.status == 404, route
        assert vhost not in str(answer.json) and "secret-thing" not in str(answer.json), route


def test_a_monitor_sees_all_but_messages_and_changes_nothing(walk, api, user):
    api.create(f"users/{user[0]}", {"tags": "monitoring"})
    for route, answer in walk(user):
        is_private = FOR_ADMINISTRATORS.match(route) or route.endswith(("/messages", "aliveness-test/{vhost}"))
        if is_private or not (route.startswith("GET") or "/connections/" in route or route.endswith("/route")):
            assert answer.status == 401, route
        elif route.startswith("GET"):
            assert answer.status != 401, route


def test_permissions_hold_over_http_as_over_amqp(api, user, vhost):
    api.create(f"users/{user[0]}", {"tags": "management"})
    api.create(f"permissions/{vhost}/{user[0]}", {"configure": "^mine", "write": "^mine", "read": "^mine"})
    api.create(f"queues/{vhost}/theirs")
    assert api.put(f"queues/{vhost}/mine", login=user).status == 201
    message = {"routing_key": "theirs", "payload": "m"}
    for verb, path, body, right in [
        ("PUT", f"queues/{vhost}/new", {}, "configure"),
        ("DELETE", f"queues/{vhost}/theirs", None, "configure"),
        ("DELETE", f"queues/{vhost}/theirs/contents", None, "read"),
        ("GET", f"queues/{vhost}/theirs/messages", None, "read"),
        ("POST", f"queues/{vhost}/theirs/get", {"count": 1, "ackmode": "ack_requeue_true"}, "read"),
        ("POST", f"queues/{vhost}/theirs/messages/delete", {"all": True}, "read"),
        ("POST", f"queues/{vhost}/mine/messages/move", {"all": True, "destination": "theirs"}, "write"),
        ("POST", f"exchanges/{vhost}/amq.default/publish", message, "write"),
    ]:
        answer = api.request(verb, path, body, login=user)
        assert (answer.status, answer.json["reason"].split()[0]) == (401, right), path


@pytest.mark.parametrize(
    ("verb", "path", "body", "status", "words"),
    [
        ("PUT", "queues/{}/q", b"{", 400, "not JSON"),
        ("PUT", "queues/{}/q", b"\xff\x00", 400, "not UTF-8"),
        ("PUT", "queues/{}/q", b"[" * 100_000, 400, "recursion limit"),
        ("PUT", "queues/{}/q", [], 400, "object"),
        ("PUT", "queues/{}/q", {"durable": "maybe"}, 400, "'durable'"),
        ("PUT", "queues/{}/q", {"arguments": {"x-max-length": -1}}, 400, "x-max-length"),
        ("PUT", "queues/{}/q", {"arguments": {"k" * 256: 1}}, 400, "255 bytes"),
        ("PUT", "queues/{}/" + "q" * 256, {}, 400, "255 bytes"),
        ("PUT", "queues/{}/%ff", {}, 400, "UTF-8"),
        ("PUT", "vhosts/{}", {"description": "d" * 200_000}, 400, "'description'"),
        ("PUT", "policies/{}/p", {"pattern": "(", "definition": {"max-length": 1}}, 400, "regular expression"),
        ("POST", "exchanges/{}/amq.topic/publish", {"routing_key": "k" * 256, "payload": ""}, 400, "'routing_key'"),
        ("POST", "exchanges/{}/amq.topic/publish", {"routing_key": "", "payload": "x" * (17 << 20)}, 413, "max size"),
        ("GET", "queues/{}?page=0", None, 400, "page counts from 1"),
        ("GET", "queues/{}?page=x", None, 400, "page"),
        ("PATCH", "queues/{}", None, 405, "routes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_told_its_fault_and_creates_nothing(api, vhost, verb, path, body, status, words):
    answer = api.request(verb, path.format(vhost), body)
    assert (answer.status, words in answer.json["reason"]) == (status, True), answer.json
    assert api.get(f"queues/{vhost}").json == []


def test_a_properties_key_names_its_own_binding_among_keys_that_look_alike(api, vhost):
    path, keys = f"bindings/{vhost}/e/amq.direct/q/q", ["a+b", "a b", "~", "", "%23", "#", "%7E"]
    api.create(f"queues/{vhost}/q")
    for key in keys:
        api.post(path, {"routing_key": key})
    names = {binding["routing_key"]: quote(binding["properties_key"], safe="") for binding in api.get(path).json}
    assert [api.get(f"{path}/{names[key]}").json["routing_key"] for key in keys] == keys


def test_an_oversized_body_is_refused_before_it_is_sent(api, vhost):
    answer = api.request("PUT", f"queues/{vhost}/q", headers={"Content-Length": str(1 << 40)})
    assert (answer.status, "1 MiB" in answer.json["reason"]) == (413, True)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://evil.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "rebound.example:15672"}, 401),
        ({"Sec-Fetch-Site": "same-origin"}, 201),
    ],
)
def test_another_site_cannot_act_through_a_browser(api, vhost, headers, status):
    assert api.request("PUT", f"queues/{vhost}/q", {}, headers=headers).status == status


def test_deleting_a_user_closes_its_connections_and_no_secret_is_logged(api, user, vhost, enter, shared_cluster):
    api.create(f"permissions/{vhost}/{user[0]}", EVERYTHING)
    enter(vhost, user, far=True)
    wrong = unique()
    api.get("whoami", login=(user[0], wrong))
    eventually(lambda: len(api.get(f"connections/username/{user[0]}").json), 1)
    api.delete(f"users/{user[0]}")
    eventually(lambda: api.get(f"vhosts/{vhost}/connections").json, [])
    assert not any(
        secret in node.log() for node in shared_cluster for secret in (user[1], wrong, shared_cluster.secret)
    )


def test_an_empty_hash_matches_no_password(api, user):
    api.create(f"users/{user[0]}", {"password_hash": "", "tags": "management"})
    assert [api.get("whoami", login=(user[0], password)).status for password in ("", user[1])] == [401, 401]
