"""A commit happens whole or not at all, whatever is killed."""

from support import drain, get, publish, ready, round_trip
from traffic import Roamer, deliveries, kill_leaders


class Relay(Roamer):
    """Takes n from `counter`, and in the same transaction puts back n + 1 and writes n to each ledger.

    The counter's one message is all the state there is. Half a commit would lose it, double it, or skip a ledger.
    """

    def __init__(self, nodes, counter, ledgers):
        super().__init__(nodes)
        self.counter, self.ledgers = counter, ledgers

    def work(self, channel):
        channel.tx_select()
        for message in deliveries(channel, self.counter, lambda: self.stopping):
            publish(channel, self.counter, str(int(message.text) + 1))
            channel.basic_ack(message.tag)
            for ledger in self.ledgers:
                publish(channel, ledger, message.text)
            channel.tx_commit()
            self.done.append(int(message.text))


def test_consume_and_republish_is_exactly_once_while_nodes_are_killed(cluster, make, channel_on):
    counter, ledgers = make.queue(), [make.queue(), make.queue({"x-queue-type": "quorum"})]
    publish(channel_on(cluster[0]), counter, "0")
    with Relay(cluster.roles(), counter, ledgers) as relay:
        kill_leaders(cluster, [relay])
        cluster.kill()
        cluster.start()
        relay.advance()

    channel = channel_on(cluster[0])
    [count] = drain(channel, counter, at_least=1)
    assert int(count) > max(relay.done)
    assert len(set(relay.done)) == len(relay.done)
    for ledger in ledgers:
        assert drain(channel, ledger) == [str(n) for n in range(int(count))]


def open_transaction(channel, source, target):
    channel.tx_select()
    channel.basic_ack(get(channel, source).tag)
    publish(channel, target, "result")
    round_trip(channel)
    return channel


def test_open_transaction_dies_with_its_node_and_outlives_any_other(cluster, make, channel_on):
    source, target = make.queue(), make.queue()
    leader, survivor, _ = cluster.roles()
    observer = channel_on(survivor)
    publish(observer, source, "undone", "done")
    open_transaction(channel_on(leader, confirm=False), source, target)
    surviving = open_transaction(channel_on(survivor, confirm=False), source, target)
    leader.restart()
    assert ready(observer, target) == 0
    surviving.tx_commit()
    assert (drain(observer, source, at_least=1), drain(observer, target)) == (["undone"], ["result"])
