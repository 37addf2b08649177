"""pika clients that keep working on threads of their own while a test does things to the nodes."""

import itertools
import threading
import time

import pika
from pika.exceptions import AMQPConnectionError
from pika.spec import Basic

from harness import wait_until
from support import PATIENCE, Message


class Client:
    """A context manager around the thread that runs `run`."""

    def __init__(self):
        self.failure, self.stopping = None, False
        self.thread = threading.Thread(target=self._run, daemon=True)

    def _run(self):
        try:
            self.run()
        except Exception as error:
            self.failure = error

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stopping = True
        self.thread.join(PATIENCE)

    def wait_for(self, probe, what):
        """Waits until `probe()` is true, and raises whatever ends the client meanwhile."""
        wait_until(lambda: self.failure or probe(), what)
        if self.failure:
            raise self.failure

    def advance(self, count=20):
        """Waits until `count` more pieces of work are done."""
        goal = len(self.done) + count
        self.wait_for(lambda: len(self.done) >= goal, f"{type(self).__name__} to advance")


class Publisher(Client):
    """Publishes 0, 1, 2... on one connection without waiting for confirms. `done` lists them as they are confirmed.

    A nack, or the end of the connection, is a failure.
    """

    UNCONFIRMED_MAX = 200

    def __init__(self, node, queue, priority_of):
        super().__init__()
        self.url, self.queue, self.priority_of = node.amqp_url, queue, priority_of
        self.sent, self.done, self.finishing = 0, [], False

    def run(self):
        self.connection = pika.SelectConnection(
            pika.URLParameters(self.url),
            on_open_callback=lambda connection: connection.channel(on_open_callback=self._opened),
            on_open_error_callback=self._closed,
            on_close_callback=self._closed,
        )
        self.connection.ioloop.start()

    def _opened(self, channel):
        channel.add_on_close_callback(self._closed)
        channel.confirm_delivery(self._confirmed, lambda _: self._tick(channel))

    def _closed(self, _, reason):
        self.failure = self.failure or reason
        self.connection.ioloop.stop()

    def _confirmed(self, frame):
        confirm = frame.method
        if isinstance(confirm, Basic.Nack):
            self.failure = AssertionError(f"got {confirm}")
        self.done += range(len(self.done) if confirm.multiple else confirm.delivery_tag - 1, confirm.delivery_tag)

    def _tick(self, channel):
        if self.stopping:
            self.connection.close()
            return
        if not self.finishing and self.sent - len(self.done) < self.UNCONFIRMED_MAX:
            properties = pika.BasicProperties(delivery_mode=2, priority=self.priority_of(self.sent))
            self.sent += 1
            channel.basic_publish("", self.queue, str(self.sent - 1), properties)
        self.connection.ioloop.call_later(0.002, lambda: self._tick(channel))

    def finish(self):
        """Stops publishing, waits for the last confirm, and returns how many messages were sent."""
        stopped = threading.Event()

        def stop():
            self.finishing = True
            stopped.set()

        self.connection.ioloop.add_callback_threadsafe(stop)
        self.wait_for(lambda: stopped.is_set() and len(self.done) >= self.sent, "the last confirm")
        return self.sent


class Consumer(Client):
    """Acknowledges each message on one connection, and keeps it in `done`. The end of the connection is a failure."""

    def __init__(self, node, queue):
        super().__init__()
        self.url, self.queue, self.done = node.amqp_url, queue, []

    def run(self):
        with pika.BlockingConnection(pika.URLParameters(self.url)) as connection:
            channel = connection.channel()
            channel.basic_qos(prefetch_count=50)
            for message in deliveries(channel, self.queue, lambda: self.stopping):
                channel.basic_ack(message.tag)
                self.done.append(message)


class Roamer(Client):
    """Runs `work` on a channel of one node after another, moving on whenever its connection ends."""

    def __init__(self, nodes):
        super().__init__()
        self.urls, self.done = [node.amqp_url for node in nodes], []

    def run(self):
        urls = itertools.cycle(self.urls)
        while not self.stopping:
            try:
                with pika.BlockingConnection(pika.URLParameters(next(urls))) as connection:
                    self.work(connection.channel())
            except AMQPConnectionError:
                time.sleep(0.05)


def deliveries(channel, queue, until):
    for parts in channel.consume(queue, inactivity_timeout=0.05):
        if until():
            return
        if parts[0]:
            yield Message(*parts)


def kill_leaders(cluster, clients, times=3):
    """Kills whichever node leads, each time in the middle of the clients' work, and starts it again."""
    for _ in range(times):
        for client in clients:
            client.advance()
        leader = cluster.leader()
        leader.kill()
        cluster.leader()
        leader.start()
    for client in clients:
        client.advance()
