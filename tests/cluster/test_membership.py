"""A cluster forms, grows, shrinks and replaces lost disks by itself."""

import pytest

from harness import wait_until
from support import Api, Inbox, drain, eventually, publish, stays, texts
from traffic import Publisher


def voters(node):
    """The ids of the members, once all are up and vote."""
    members = node.get_json("/api/nodes") or []
    if all(member["running"] and member["raft_role"] != "learner" for member in members):
        return [member["node_id"] for member in members]


def remove(through, node):
    return Api(through.http_url, through.login).delete(f"nodes/{node.id}")


def foundings(*nodes):
    return sum(node.log().count("founding a new cluster") for node in nodes)


def says(node, words):
    wait_until(lambda: words in node.log(), f"{node} to say {words!r}")


@pytest.fixture
def newcomer(new_node):
    """newcomer(n, secret, *flags) gives node n with a cluster port, not started yet."""

    def newcomer(node_id, secret, *flags):
        node = new_node(node_id=node_id, env={"WARREN_CLUSTER_SECRET": secret})
        node.flags = ["--node-id", str(node_id), "--cluster-listen", str(node.cluster), *flags]
        return node

    return newcomer


@pytest.fixture
def leave_message(channel_on):
    def leave_message(node):
        channel = channel_on(node)
        channel.queue_declare("kept", durable=True)
        publish(channel, "kept", "from before")

    return leave_message


def test_no_cluster_is_founded_until_every_peer_has_answered(new_cluster):
    cluster = new_cluster()
    cluster[1].start(wait=False)
    cluster[0].start(wait=False)
    says(cluster[0], f"waits for node 3 at {cluster[2].cluster}: connection refused")
    assert foundings(*cluster) == 0

    cluster.start()
    assert foundings(*cluster) == 1
    eventually(lambda: voters(cluster[2]), [1, 2, 3])


def test_a_node_with_another_secret_is_kept_out_and_told_why(cluster, newcomer):
    stranger = newcomer(4, "x" * 32, "--join", str(cluster[0].cluster)).start(wait=False)
    says(stranger, "is WARREN_CLUSTER_SECRET the same on both nodes?")
    assert voters(cluster[0]) == [1, 2, 3]


def test_no_lag_is_made_up_for_a_node_that_the_leader_has_never_heard(cluster):
    dead = cluster.leader()
    dead.kill()
    leader = cluster.leader()
    lags = {node.id: None if node is dead else 0 for node in cluster}
    eventually(lambda: {member["node_id"]: member["raft_lag"] for member in leader.get_json("/api/nodes")}, lags)


def test_each_node_in_turn_loses_its_disk_and_replaces_its_old_self(cluster, channel_on, leave_message):
    leave_message(cluster[0])
    for node in cluster:
        node.kill()
        node.wipe()
        node.start()
        eventually(lambda node=node: voters(node), [1, 2, 3])

    assert foundings(*cluster) == 1
    assert drain(channel_on(cluster[0]), "kept") == ["from before"]


def test_two_wiped_nodes_do_not_found_a_second_cluster(cluster):
    cluster.kill()
    for node in cluster.nodes[:2]:
        node.wipe()
        node.start(wait=False)
    says(cluster[0], "waits for node 3")
    cluster[2].start(wait=False)

    stays(lambda: (foundings(*cluster), any(node.is_ready() for node in cluster)), (1, False), seconds=2)


def test_one_node_grows_into_three_with_its_data(new_node, newcomer, channel_on, leave_message):
    first, secret = new_node().start(), "s" * 32
    leave_message(first)
    first.stop()
    first.flags, first.env = ["--cluster-listen", str(first.cluster)], {"WARREN_CLUSTER_SECRET": secret}
    first.start()

    second = newcomer(2, secret, "--join", str(first.cluster)).start()
    third = newcomer(3, secret, "--join", str(second.cluster)).start()
    eventually(lambda: voters(third), [1, 2, 3])

    # It has no --peers and no --join, so only the others' calls tell it that there is a cluster.
    first.kill()
    first.wipe()
    first.start()
    assert foundings(first, second, third) == 1
    assert drain(channel_on(first), "kept") == ["from before"]


def test_three_nodes_grow_to_five_and_shrink_again_under_load(cluster, newcomer, channel_on, background):
    leader, near, far = cluster.roles()
    channel_on(near).queue_declare("work", durable=True)
    publisher = background(Publisher(near, "work", priority_of=lambda _: None))
    peers = leader.flags[leader.flags.index("--peers") :]
    fourth, fifth = (newcomer(n, cluster.secret, *peers).start() for n in (4, 5))
    eventually(lambda: voters(near), [1, 2, 3, 4, 5])

    for node in (fifth, leader):
        assert remove(near, node).status == 204
        says(node, "removed from the cluster")
        assert not node.is_ready()

    eventually(lambda: voters(far), sorted([near.id, far.id, 4]))
    publisher.advance()
    sent = publisher.finish()
    assert texts(Inbox(channel_on(fourth), "work").exactly(sent)) == [str(number) for number in range(sent)]


def test_a_removal_needs_a_majority_and_a_removed_node_returns_as_a_new_one(cluster, channel_on, leave_message):
    leader, near, far = cluster.roles()
    leave_message(near)
    eventually(lambda: voters(near), [1, 2, 3])
    far.kill()
    eventually(lambda: voters(near), None)

    refusal = remove(leader, near)
    assert 400 <= refusal.status < 500
    assert "would lose the majority" in refusal.json["reason"]
    assert remove(near, far).status == 204
    eventually(lambda: voters(near), sorted([leader.id, near.id]))

    far.start()
    eventually(lambda: voters(far), [1, 2, 3])
    assert "joins anew" in far.log()
    assert drain(channel_on(far), "kept") == ["from before"]
