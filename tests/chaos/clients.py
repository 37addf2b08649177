"""A mixed load from pika clients, which move to another node when they lose theirs and record all they see."""

import random
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, product
from typing import Any

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.adapters.utils.connection_workflow import AMQPConnectorException
from pika.exceptions import AMQPConnectionError, ChannelWrongStateError

from chaos.checker import Event
from harness import wait_until

LOST = (AMQPConnectionError, AMQPConnectorException, ChannelWrongStateError)
TTL_MS = 300
DYING = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
CONSUMED: dict[str, dict[str, Any]] = {"work": {"x-max-priority": 3}, "late": {}, "dead": {}, "left": {}, "right": {}}

# Works on a channel under a client's name, and yields after each answer from the node.
Role = Callable[[BlockingChannel, str], Iterator[None]]


def now_ms() -> float:
    return time.monotonic() * 1000


class Load:
    """A publisher, a transactor and a consumer for each URL, each of which tries its own first."""

    def __init__(self, urls: Sequence[str]) -> None:
        self.urls = urls
        self.events: list[Event] = []
        self.is_publishing = self.is_consuming = True
        self.confirmed = 0
        roles = (self._publish, self._transact, self._consume)
        starts = product(roles, range(len(urls)))
        self._threads = [threading.Thread(target=self._roam, args=start, daemon=True) for start in starts]

    def start(self) -> None:
        with pika.BlockingConnection(pika.URLParameters(self.urls[0])) as connection:
            channel = connection.channel()
            for queue, arguments in (CONSUMED | {"wait": DYING | {"x-message-ttl": TTL_MS}}).items():
                channel.queue_declare(queue, durable=True, arguments=arguments)
            channel.exchange_declare("delay", "x-delayed-message", arguments={"x-delayed-type": "fanout"})
            channel.queue_bind("late", "delay")
        for thread in self._threads:
            thread.start()

    def advance(self, confirms: int) -> None:
        goal = self.confirmed + confirms
        wait_until(lambda: self.confirmed >= goal, "confirms")

    def stop_publishing(self) -> None:
        self.is_publishing = False
        self._join(self._threads[: 2 * len(self.urls)])

    def stop(self) -> None:
        self.is_publishing = self.is_consuming = False
        self._join(self._threads)

    def record(self, event: str, **fields: Any) -> None:
        self.events.append({"event": event, "ms": now_ms(), **fields})

    def _join(self, threads: list[threading.Thread]) -> None:
        for thread in threads:
            thread.join(60)
            if thread.is_alive():
                self.record("failure", what="a client hangs")

    def _roam(self, role: Role, node: int) -> None:
        while self.is_consuming if role == self._consume else self.is_publishing:
            parameters = pika.URLParameters(f"{self.urls[node]}?heartbeat=4&socket_timeout=2&stack_timeout=5")
            served_ms = asked_ms = now_ms()
            try:
                with pika.BlockingConnection(parameters) as connection:
                    for _ in role(connection.channel(), uuid.uuid4().hex[:10]):
                        served_ms, asked_ms = asked_ms, now_ms()
            except LOST as error:
                self.record("dropped", node=node + 1, served_ms=served_ms, what=repr(error))
            except Exception as error:
                self.record("failure", what=f"a client got {error!r}")
            node = random.randrange(len(self.urls))
            time.sleep(0.1)

    def _send(self, channel: BlockingChannel, client: str, number: int, queue: str, group: str | None = None) -> str:
        name, priority = f"{client}-{queue}-{number}", random.randrange(4) if queue == "work" else 0
        routes = {"late": ("delay", "", random.randint(1, 2000)), "dead": ("", "wait", TTL_MS)}
        exchange, key, wait_ms = routes.get(queue, ("", queue, 0))
        body = random.randbytes(random.choice([10, 1000, 20_000]))
        line = None if queue == "late" else f"{client} {queue} {priority}"
        facts = {"queue": queue, "body": zlib.crc32(body), "due_ms": now_ms() + wait_ms, "line": line}
        self.record("publish", id=name, number=number, group=group, **facts)
        properties = pika.BasicProperties(message_id=name, priority=priority, headers={"x-delay": wait_ms})
        channel.basic_publish(exchange, key, body, properties, mandatory=True)
        return name

    def _publish(self, channel: BlockingChannel, client: str) -> Iterator[None]:
        channel.confirm_delivery()
        for number in count(1):
            name = self._send(channel, client, number, random.choice(["work", "work", "work", "late", "dead"]))
            self.record("confirm", id=name)
            self.confirmed += 1
            yield
            if not self.is_publishing:
                return
            time.sleep(0.01)

    def _transact(self, channel: BlockingChannel, client: str) -> Iterator[None]:
        channel.tx_select()
        for number in count(1):
            names = [self._send(channel, client, number, queue, f"{client}-{number}") for queue in ("left", "right")]
            channel.tx_commit()
            for name in names:
                self.record("confirm", id=name)
            yield
            if not self.is_publishing:
                return
            time.sleep(0.05)

    def _consume(self, channel: BlockingChannel, client: str) -> Iterator[None]:
        acked = []

        def take(queue: str, _: Any, method: Any, properties: Any, body: bytes) -> None:
            facts = {"queue": queue, "body": zlib.crc32(body), "redelivered": method.redelivered, "consumer": client}
            self.record("deliver", id=properties.message_id, **facts)
            if random.random() < 0.03:
                channel.basic_nack(method.delivery_tag)
            else:
                channel.basic_ack(method.delivery_tag)
                acked.append(properties.message_id)

        channel.basic_qos(prefetch_count=random.randint(1, 50))
        for queue in CONSUMED:
            channel.basic_consume(queue, partial(take, queue))
        while self.is_consuming and not (self.is_publishing and random.random() < 0.005):
            channel.connection.sleep(0.05)
            channel.queue_declare("work", passive=True)
            while acked:
                self.record("settled", id=acked.pop())
            yield
        # Meanwhile a backlog may build up, which snapshots then have to keep.
        channel.close()
        time.sleep(3 * self.is_publishing)
