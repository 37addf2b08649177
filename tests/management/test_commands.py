"""The commands that operate a running cluster."""

import json
import os
import pty
import termios
from pathlib import Path

import pytest

from harness import BINARY, Port, spawn, wait_until, warren
from support import Api, Inbox, dead_letter_to, drain, eventually, get, publish, ready, stays


def commands_for(node):
    def run(*arguments, status=0, env=None, **options):
        result = warren(*arguments, env={"WARREN_URL": node.http_url, **(env or {})}, **options)
        assert result.returncode == status, result.stderr
        return result.stdout if status == 0 else result.stderr

    return run


@pytest.fixture
def run(single):
    return commands_for(single)


def test_a_message_is_published_peeked_at_replayed_and_purged(run, publisher):
    publisher.queue_declare("dead")
    publisher.queue_declare("a/b", arguments=dead_letter_to("dead"))
    run("publish", "a/b", "-H", "tenant=7", "-P", "priority=3", stdin="\x1b[2Jhello")
    message = get(publisher, "a/b")
    assert (message.text, message.headers, message.properties.priority) == ("\x1b[2Jhello", {"tenant": "7"}, 3)
    publisher.basic_reject(message.tag, requeue=False)
    eventually(lambda: ready(publisher, "dead"), 1)

    assert [line.split()[:3] for line in run("queues", "--sort", "messages").splitlines()] == [
        ["VHOST", "QUEUE", "READY"],
        ["/", "dead", "1"],
        ["/", "a/b", "0"],
    ]
    assert "\\u{1b}[2Jhello" in run("peek", "dead")
    (peeked,) = json.loads(run("peek", "dead", "--json"))
    assert run("replay", "dead", peeked["id"]) == "Messages replayed: 1.\n"
    assert ready(publisher, "a/b") == 1
    run("purge", "a/b")
    assert drain(publisher, "a/b") == []
    run("publish", "dead", "x" * 2001)
    assert "2001 bytes, the first 2000 shown" in run("peek", "dead")


def test_users_are_added_granted_listed_and_deleted(run, connect, single):
    run("users", "add", "app", "--tags", "management", stdin="s3cret\n")
    run("users", "grant", "app")
    assert connect(login=("app", "s3cret")).is_open
    assert json.loads(run("users", "--json"))[0] == {"name": "app", "tags": ["management"], "vhosts": ["/"]}
    assert "Not administrator" in run("users", "--user", "app", "--password", "s3cret", status=1)
    run("users", "delete", "app")
    assert "app" not in run("users")


def test_a_password_typed_at_a_terminal_does_not_show(run, connect, single):
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(BINARY, [BINARY, "users", "add", "app", "--url", single.http_url])
    eventually(lambda: termios.tcgetattr(terminal)[3] & termios.ECHO, 0)
    os.write(terminal, b"s3cret\n")
    assert os.waitpid(pid, 0)[1] == 0
    assert b"s3cret" not in os.read(terminal, 4096)
    os.close(terminal)
    run("users", "grant", "app")
    assert connect(login=("app", "s3cret")).is_open


def test_definitions_and_backups_go_through_files(run, tmp_path):
    assert 'Skipped queue "clicks"' in run("definitions", "import", Path(__file__).with_name("definitions.json"))
    run("definitions", "export", tmp_path / "out.json")
    assert [queue["name"] for queue in json.loads((tmp_path / "out.json").read_bytes())["queues"]] == ["orders"]
    run("backup", tmp_path / "backup")
    assert [(tmp_path / name).stat().st_mode & 0o77 for name in ("out.json", "backup")] == [0, 0]
    assert "Users: 2, queues: 1" in run("restore", tmp_path / "backup", "--data-dir", tmp_path / "new")


def test_output_goes_to_a_dash_and_never_replaces_a_pipe(run, tmp_path):
    assert json.loads(run("definitions", "export", "-")) == json.loads(run("definitions", "export"))
    os.mkfifo(pipe := tmp_path / "pipe")
    assert "not a plain file" in run("backup", pipe, status=1)
    assert pipe.is_fifo()


def test_errors_say_what_to_do_next(run):
    closed = Port()
    assert "check the name and --vhost" in run("peek", "missing", status=1)
    assert "nothing is bound" in run("publish", "missing", "m", status=1)
    assert "properties are content_type" in run("publish", "q", "m", "-P", "content-type=text/plain", status=2)
    assert "WARREN_PASSWORD" in run("queues", "--password", "wrong", status=1)
    assert "is a node running there?" in run("ready", "--url", f"http://{closed}", status=1)
    assert "holds no certificate" in run("ready", "--url", f"https://{closed}", "--ca-file", __file__, status=1)
    assert "--from names another" in run("migrate", "--from", f"http://{closed}", status=1)
    assert "_warren" in run("completions", "bash")


def test_a_node_on_loopback_is_reached_without_the_proxy(run):
    closed = Port()
    assert run("queues", env={"ALL_PROXY": f"http://{closed}", "NO_PROXY": "", "no_proxy": ""}) == "No queues.\n"


def test_status_warns_when_another_failure_would_stop_the_cluster(cluster):
    leader, near, far = cluster.roles()
    run = commands_for(leader)
    eventually(lambda: json.loads(run("status", "--json"))["warnings"], [])
    far.kill()
    eventually(lambda: "could not survive another failure: 2 of 3" in run("status"))
    assert "would lose the majority" in run("nodes", "remove", str(near.id), status=1)
    run("nodes", "remove", str(far.id))
    assert len(run("nodes").splitlines()) == 3


def test_migrate_moves_definitions_and_messages_and_can_run_again(single, new_node, channel_on):
    """The source is a Warren too, since it speaks as RabbitMQ does."""
    source, target = single, new_node(env={"WARREN_DEFAULT_USER": "admin", "WARREN_DEFAULT_PASS": "secret"}).start()
    old = channel_on(source)
    old.exchange_declare("events", "topic")
    for queue in ("audit", "orders"):
        old.queue_bind(old.queue_declare(queue, durable=True).method.queue, "events", "#")
    for number in range(30):
        old.basic_publish("events", f"order.{number}", str(number))
    api = Api(target.http_url, target.login)
    api.create(
        "policies/%2f/small", {"pattern": "orders", "definition": {"max-length": 9, "overflow": "reject-publish"}}
    )
    command = ["migrate", "--from", source.http_url, "--user", "admin", "--password", "secret"]

    assert "running the command again" in commands_for(target)(*command, status=1)
    api.delete("policies/%2f/small")
    holder = Inbox(channel_on(source), "orders", prefetch=1)
    holder.one()
    assert "may remain" in commands_for(target)(*command, status=1)
    holder.channel.close()
    assert "Messages moved: 1." in commands_for(target)(*command)
    new = channel_on(target)
    assert get(new, "audit", auto_ack=True).method.routing_key == "order.0"
    assert [drain(new, "audit"), drain(new, "orders")] == [
        [str(n) for n in numbers] for numbers in (range(1, 30), [*range(9), *range(10, 30), 9])
    ]
    assert drain(old, "audit") + drain(old, "orders") == []


def test_migrate_never_offers_warrens_password_to_the_source(new_node):
    login = {"WARREN_DEFAULT_USER": "admin", "WARREN_DEFAULT_PASS": "secret"}
    node = new_node(env=login).start()
    refusal = commands_for(node)("migrate", "--from", f"http://admin@{node.http}", env=login, status=1)
    assert 'at the source: user "admin" was refused: Login failed; check the login in --from' in refusal


def test_migrate_takes_500_ahead_from_an_auto_delete_queue_and_leaves_it_there(single, new_node, channel_on, tmp_path):
    source, target = single, new_node(flags=["--memory-limit", "1"]).start()
    old, new, api = channel_on(source), channel_on(target), Api(source.http_url, source.login)
    bodies = [str(number) for number in range(520)]
    publish(old, old.queue_declare("q", auto_delete=True).method.queue, *bodies)
    publish(new, new.queue_declare("ballast").method.queue, "m")
    eventually(lambda: target.request("/api/health/checks/alarms")[0], 503)

    with spawn([BINARY, "migrate", "--from", source.http_url, "--url", target.http_url], tmp_path / "log") as mover:
        try:
            wait_until(lambda: api.get("queues/%2f/q").json["messages_unacknowledged"] == 500, "500 commits in a row")
            stays(lambda: ready(old, "q"), 20)
        finally:
            mover.kill()
    eventually(lambda: ready(old, "q"), 520)

    roomy = new_node().start()
    assert "Messages moved: 520." in commands_for(roomy)("migrate", "--from", source.http_url)
    assert (drain(channel_on(roomy), "q"), ready(old, "q")) == (bodies, 0)
