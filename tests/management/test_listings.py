"""Lists, rates and metrics, as monitoring tools read them."""

import json
import subprocess
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

import pytest
from amqpstorm.management import ManagementApi

from support import Api, Inbox, connection_error, eventually, need_tool, publish

pytestmark = pytest.mark.http
MONITORING = Path(__file__).parents[2] / "deploy/monitoring"


def test_a_list_is_filtered_sorted_paged_and_cut_to_columns(api, vhost, enter):
    channel = enter(vhost)
    for number in range(7):
        publish(channel, channel.queue_declare(f"Job.{number}").method.queue, *"x" * (number % 4))
    channel.queue_declare("Job-other")
    page = api.get(f"queues/{vhost}?name=job.&sort=messages&sort_reverse=true&page=2&page_size=3&columns=name,messages")
    items = [{"name": f"Job.{number}", "messages": messages} for number, messages in ((5, 1), (1, 1), (4, 0))]
    counts = {"total_count": 8, "filtered_count": 7, "item_count": 3, "page": 2, "page_count": 3, "page_size": 3}
    assert page.json == counts | {"items": items}
    matches = api.get(f"queues/{vhost}?use_regex=true&name={quote('[56]$')}").json
    assert [queue["name"] for queue in matches] == ["Job.5", "Job.6"]


def test_a_queue_shows_its_rates_its_oldest_age_and_its_drops(api, vhost, enter):
    channel = enter(vhost)
    channel.queue_declare("q", arguments={"x-max-length": 90})
    publish(channel, "q", *"x" * 100)
    queue = api.get(f"queues/{vhost}/q").json
    assert (queue["message_stats"]["publish"], queue["messages_dropped"]["maxlen"]) == (100, 10)
    assert 0 < queue["message_stats"]["publish_details"]["rate"] <= 100
    eventually(lambda: api.get(f"queues/{vhost}/q").json["oldest_message_age_ms"] > queue["oldest_message_age_ms"])


def test_every_node_lists_and_can_close_the_connections_of_all(shared_cluster, vhost, enter):
    channel = enter(vhost, far=True)
    Inbox(channel, channel.queue_declare("q").method.queue)
    apis = [Api(node.http_url, node.login) for node in shared_cluster]
    views = [
        [api.get(f"{path}").json for path in (f"vhosts/{vhost}/connections", f"consumers/{vhost}")] for api in apis
    ]
    assert views[0] == views[1] == views[2]
    (connection,), (consumer,) = views[0]
    assert connection["node"] == consumer["channel_details"]["node"] == "warren@node-2"
    assert (
        apis[2].request("DELETE", f"connections/{quote(connection['name'])}", headers={"X-Reason": "bye"}).status == 204
    )
    with connection_error(320, None, "bye"):
        channel.connection.sleep(10)


def test_a_channel_shows_its_own_consumers_once_each(api, vhost, enter):
    channel = enter(vhost)
    channel.queue_declare("q")
    for tag, on in (("a", channel), ("b", channel), ("other", channel.connection.channel())):
        Inbox(on, "q", consumer_tag=tag)
    name = api.get(f"vhosts/{vhost}/channels?sort=number").json[0]["name"]
    assert sorted(it["consumer_tag"] for it in api.get(f"channels/{quote(name)}").json["consumer_details"]) == [
        "a",
        "b",
    ]


def test_amqpstorms_management_client_works(broker, vhost, enter):
    storm, channel = ManagementApi(broker.http_url, "guest", "guest"), enter(vhost)
    assert storm.aliveness_test(vhost) == storm.healthchecks.get() == {"status": "ok"}
    assert (storm.whoami()["name"], len(storm.nodes()), storm.overview()["product_name"]) == ("guest", 3, "Warren")
    storm.queue.declare("q", vhost, durable=True)
    storm.exchange.declare("x", "topic", vhost)
    storm.queue.bind("q", "x", "a b/#", vhost)
    assert storm.basic.publish("hello", "a b/#", "x", vhost, {"priority": 1}) == {"routed": True}
    assert [message.body for message in storm.basic.get("q", vhost, requeue=True)] == ["hello"]
    assert [queue["messages"] for queue in storm.queue.list(vhost, page_size=10)] == [1]
    storm.queue.purge("q", vhost)
    storm.queue.unbind("q", "x", "a b/#", vhost, storm.queue.bindings("q", vhost)[1]["properties_key"])
    assert (len(storm.queue.bindings("q", vhost)), storm.queue.get("q", vhost)["messages"]) == (1, 0)
    storm.user.create(vhost, "secret", "monitoring")
    storm.user.set_permission(vhost, vhost)
    assert storm.user.get_permission(vhost, vhost)["read"] == ".*"
    storm.user.delete([vhost])
    assert vhost not in [user["name"] for user in storm.user.list()]
    (open_channel,) = (each for each in storm.channel.list() if each["vhost"] == vhost)
    storm.connection.close(open_channel["connection_details"]["name"])
    with connection_error(320, None):
        channel.connection.sleep(10)


def test_metrics_are_clean_and_only_those_with_names_need_a_login(shared_cluster, vhost, enter):
    channel, name = enter(vhost), 'odd "name" \\ {x}'
    publish(channel, channel.queue_declare(name).method.queue, "m")
    leader, follower, _ = shared_cluster.roles()
    pages = [urlopen(f"{node.http_url}/metrics").read().decode() for node in (leader, follower)]
    pages.append(follower.request("/metrics/per-object")[1].decode())
    assert [("rabbitmq_global_messages_received_total" in page, vhost in page) for page in pages] == [
        (True, False),
        (False, False),
        (False, True),
    ]
    assert f'rabbitmq_queue_messages_ready{{vhost="{vhost}",queue={json.dumps(name)}}} 1\n' in pages[2]
    for page in pages:
        check = subprocess.run([need_tool("promtool"), "check", "metrics"], input=page, text=True, capture_output=True)
        assert (check.returncode, check.stdout + check.stderr) == (0, "")


def test_the_dashboard_and_the_alerts_use_metrics_that_exist(shared_cluster):
    served = urlopen(f"{shared_cluster.leader().http_url}/metrics").read().decode()
    text = "".join(path.read_text() for path in MONITORING.iterdir())
    used = {
        word
        for word in text.translate(dict.fromkeys(b'(){}[]",', " ")).split()
        if word.startswith(("warren_", "rabbitmq_"))
    }
    assert len(used) > 15
    assert {name for name in used if name not in served} == set()
    assert subprocess.run([need_tool("promtool"), "check", "rules", MONITORING / "alerts.yml"]).returncode == 0
