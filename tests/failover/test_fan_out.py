"""A burst into many queues takes many log entries, and arrives whole."""

from pika.spec import Basic, Confirm, Queue

from support import Inbox, texts
from wire import BODY, frame, header_frame, method_frame


def test_a_wide_burst_arrives_once_and_in_order_though_the_leader_dies_in_it(cluster, dial, channel_on):
    leader, near, far = cluster.roles()
    wire, bodies = dial(on=near).open(), [f"{number:04}" for number in range(1000)]
    for queue in map(str, range(500)):
        wire.send(Queue.Declare(queue=queue, nowait=True))
        wire.send(Queue.Bind(queue=queue, exchange="amq.fanout", nowait=True))
    wire.call(Confirm.Select())
    inbox = Inbox(channel_on(far), "499")

    publish = method_frame(Basic.Publish(exchange="amq.fanout")) + header_frame(4)
    wire.write(*(publish + frame(BODY, 1, body.encode()) for body in bodies))
    first = inbox.one()
    leader.kill()
    assert all(wire.confirms(len(bodies)).values())
    assert texts([first, *inbox.exactly(len(bodies) - 1)]) == bodies
