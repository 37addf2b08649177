"""Measurements that take more than one `warren bench`. Each gives the values that its row's figures name."""

import os
import statistics
import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from http.client import HTTPConnection
from itertools import islice
from typing import Any

import pika
from pika.exceptions import AMQPError

from bench import machine
from bench.brokers import START_SECONDS, Warren, connect, wait_serving
from bench.machine import MB
from bench.trial import ON_FOLLOWERS, LoadFailed, Trial, Values
from harness import Port, wait_until

BACKLOG_MESSAGES = 2_000_000
STEADY_LOAD = "--rate 10000"
PROBE_LOAD = "--rate 1000"


def peak_bytes(trial: Trial) -> int:
    return max(map(machine.peak_resident_bytes, trial.broker.pids()))


def many_queues(trial: Trial, count: int) -> Values:
    trial.broker.pids()  # A peer whose memory cannot be read is skipped before the long part.
    values = trial.load(f"--size 16 --queues {trial.scaled(count)}")
    return values | {"memory_mb": peak_bytes(trial) / MB}


def backlog(trial: Trial, cold: bool = False) -> Values:
    """Fills a queue, kills every node, and drains the queue after the restart."""
    broker, queue, messages = trial.broker, trial.queue(), trial.scaled(BACKLOG_MESSAGES)
    broker.pids()
    filled = trial.fill(queue, messages)
    memory_mb = peak_bytes(trial) / MB
    if not isinstance(broker, Warren):
        # RabbitMQ 4.2.5 does not bring back a quorum queue that was only seconds old when all its nodes were killed.
        time.sleep(max(0, 8 - filled["seconds"]))
    to_evict = [machine.data_directory(pid) for pid in broker.pids()] if cold else []
    broker.kill(0, 1, 2)
    for directory in to_evict:
        machine.evict_from_page_cache(directory)

    def delivers() -> bool:
        with suppress(AMQPError, OSError), connect(broker.urls[0]) as connection:
            return connection.channel().basic_get(queue)[0] is not None
        return False

    start = time.monotonic()
    broker.revive(0, 1, 2)
    wait_until(delivers, "the first delivery", START_SECONDS)
    restart_seconds = time.monotonic() - start
    wait_serving(broker)
    drained = trial.load(f"--queue {queue} --messages {messages} --publishers 0")
    return {
        "fill": filled["per_second.confirmed"],
        "drain": drained["per_second.delivered"],
        "memory_mb": memory_mb,
        "restart_seconds": restart_seconds,
    }


def memory_per_message(trial: Trial) -> Values:
    """The first tenth fills the caches, whose size does not depend on the backlog."""
    queue, tenth = trial.queue(), trial.scaled(2_000_000)
    trial.fill(queue, tenth, "--size 16 --unconfirmed 10000")
    before = peak_bytes(trial)
    trial.fill(queue, 9 * tenth, "--size 16 --unconfirmed 10000")
    return {"bytes": (peak_bytes(trial) - before) / (9 * tenth)}


def idle_connections(trial: Trial) -> Values:
    pid, count = trial.broker.pids()[0], trial.scaled(10_000)
    before = machine.resident_bytes(pid)
    load = trial.start_measuring(f"--idle-connections {count} --publishers 0 --consumers 0")
    grown = machine.resident_bytes(pid) - before
    load.process.kill()
    return {"kb": grown / count / 1000}


def connection_churn(trial: Trial) -> Values:
    queue, messages = trial.queue(), trial.scaled(2000)
    values = trial.fill(queue, messages, "--churn connections --no-confirms")
    with suppress(TimeoutError):
        wait_until(lambda: trial.depth(queue) == messages, "the last message", seconds=5)
    return values | {"lost": messages - trial.depth(queue)}


def delayed(trial: Trial) -> Values:
    pending, before = trial.scaled(5_000_000), peak_bytes(trial)
    trial.fill(trial.queue(), pending, "--size 16 --unconfirmed 10000 --delay 3600000")
    bytes_each = (peak_bytes(trial) - before) / pending
    return trial.load(f"{STEADY_LOAD} --size 16 --delay 1000 --warmup 1.5") | {"bytes": bytes_each}


def mass_expiry(trial: Trial) -> Values:
    """Measures another queue's confirms from just before the deadline until the last dead letter has arrived."""
    queue, messages = trial.queue(), trial.scaled(1_000_000)
    lifetime = 3 + messages / 200_000
    deadline = time.monotonic() + lifetime
    trial.fill(queue, messages, f"--size 16 --dead-letter expired --expire-at {lifetime * 1000:.0f}")
    if (spare := deadline - time.monotonic() - 0.7) < 0:
        raise LoadFailed("the messages began to expire before all were published")
    time.sleep(spare)
    probe = trial.start_measuring(f"{PROBE_LOAD} --warmup 0.5")
    wait_until(lambda: trial.depth(f"{queue}-dead") == messages, "the dead letters", START_SECONDS)
    return {"expiry_seconds": time.monotonic() - deadline} | probe.stop()


def idle_writes(trial: Trial) -> Values:
    trial.load("--messages 1000")
    time.sleep(3)
    before = sum(map(machine.written_bytes, trial.broker.pids()))
    time.sleep(trial.seconds)
    return {"bytes": sum(map(machine.written_bytes, trial.broker.pids())) - before}


def failover(trial: Trial, kill: bool) -> Values:
    leader = trial.broker.pids()[0]
    load = trial.start(f"{STEADY_LOAD} --publishers 2 --queue {trial.queue()} --duration 3", ON_FOLLOWERS)
    load.wait_measuring()
    time.sleep(0.5)
    if not kill:
        with machine.frozen(leader):
            return load.result()
    trial.broker.kill(0)
    try:
        return load.result()
    finally:
        if not trial.broker.disposable:
            trial.broker.revive(0)
            wait_serving(trial.broker)


def rolling_restart(trial: Trial) -> Values:
    """Stops the leader gracefully and starts it again, with clients on the other nodes."""
    leader = trial.warren.nodes[0]
    load = trial.start(f"{STEADY_LOAD} --publishers 2 --queue {trial.queue()} --duration 3", ON_FOLLOWERS)
    load.wait_measuring()
    time.sleep(0.5)
    leader.stop()
    leader.start()
    return load.result()


def slow_follower(trial: Trial) -> Values:
    """The node without clients runs for a fifth of the time."""
    pid = trial.broker.pids()[2]

    def stall() -> None:
        with machine.frozen(pid):
            time.sleep(0.08)

    with machine.repeating(stall, pause_seconds=0.02):
        return trial.load("")


def disk_after_flow(trial: Trial) -> Values:
    held = trial.queue()
    trial.fill(held, 1)
    with connect(trial.broker.urls[0]) as connection:
        if connection.channel().basic_get(held)[0] is None:
            raise LoadFailed("the message to hold was not delivered")
        trial.load(f"--size 10000 --messages {trial.scaled(1_000_000)}")
        time.sleep(3)
        return {"disk_mb": max(machine.disk_bytes(node.data_dir) for node in trial.warren.nodes) / MB}


def refill(trial: Trial) -> Values:
    trial.fill(trial.queue(), trial.scaled(BACKLOG_MESSAGES))
    node = trial.warren.nodes[2]
    node.kill()
    node.wipe()
    # Deleting 2 GB stalls the disk that all three nodes share here, so that is over before the load begins.
    os.sync()
    load, start = trial.start_measuring(STEADY_LOAD), time.monotonic()
    node.start(wait=False)
    wait_until(lambda: node.is_ready() and member(trial, 2)["raft_role"] == "follower", "the refill", START_SECONDS)
    return {"refill_seconds": time.monotonic() - start} | load.stop()


def member(trial: Trial, number: int) -> Any:
    """What a node says of itself."""
    node = trial.warren.nodes[number]
    return next(member for member in node.get_json("/api/nodes") if member["node_id"] == node.id)


def elections(trial: Trial) -> Values:
    term, duration = int(member(trial, 0)["raft_term"]), f"--duration {trial.scaled(600)}"
    large = trial.start(f"{duration} --size {16 << 20} --unconfirmed 2 --prefetch 2", ON_FOLLOWERS)
    trial.load(duration)
    large.result()
    return {"elections": max(int(member(trial, number)["raft_term"]) for number in range(3)) - term}


def http_with_many_queues(trial: Trial) -> Values:
    node = trial.warren.nodes[0]
    trial.load(f"--queues {trial.scaled(100_000)} --messages 1 --consumers 0")
    quiet, times = trial.load(PROBE_LOAD), defaultdict(list)

    def anonymous(path: str) -> tuple[int | None, bytes]:
        connection = HTTPConnection("127.0.0.1", node.http.number, timeout=10)
        connection.request("GET", path)
        with connection.getresponse() as response:
            return response.status, response.read()

    def look() -> None:
        for name, request, path in (
            ("page_ms", node.request, "/api/queues?page=2&page_size=50"),
            ("scrape_ms", anonymous, "/metrics"),
            ("queue_scrape_ms", node.request, "/metrics/per-object"),
        ):
            start = time.monotonic()
            if (status := request(path)[0]) != 200:
                raise LoadFailed(f"{path} answered {status}")
            times[name].append((time.monotonic() - start) * 1000)

    with machine.repeating(look, pause_seconds=1):
        watched = trial.load(PROBE_LOAD)
    medians = {name: statistics.median(each) for name, each in times.items()}
    return medians | watched | {"quiet_p99": quiet["confirm_ms.p99"]}


def over_tls(trial: Trial) -> Values:
    """Restarts Warren with a TLS listener. The peer is measured without one, which favours it."""
    if not isinstance(broker := trial.broker, Warren):
        return trial.load("")
    certificate, key = trial.directory / "certificate.pem", trial.directory / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -days 1"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    command = [*request.split(), *extensions.split(), "-out", str(certificate), "-keyout", str(key)]
    subprocess.run(command, check=True, capture_output=True)
    ports = {node: Port() for node in broker.nodes}
    broker.cluster.kill()
    for node, port in ports.items():
        node.flags += ["--amqps-listen", str(port), "--tls-cert", str(certificate), "--tls-key", str(key)]
    broker.nodes = broker.cluster.start().roles()
    near, far, _ = (f"amqps://{ports[node]}?cacertfile={certificate}" for node in broker.nodes)
    return trial.load(f"--url {near} --consumer-url {far}")


def with_pika(trial: Trial) -> Values:
    """Publishes as pika's blocking channel does, one confirm at a time, and then consumes it all."""
    queue, body, persistent = trial.queue(), os.urandom(1024), pika.BasicProperties(delivery_mode=2)
    trial.fill(queue, 1)
    with connect(trial.broker.urls[0]) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        published, start = 0, time.monotonic()
        while (publishing := time.monotonic() - start) < trial.seconds:
            channel.basic_publish("", queue, body, persistent)
            published += 1
    with connect(trial.broker.urls[1]) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=1000)
        start = time.monotonic()
        for delivery, _, _ in islice(channel.consume(queue), published):
            assert delivery and delivery.delivery_tag
            channel.basic_ack(delivery.delivery_tag)
        return {"publish": published / publishing, "consume": published / (time.monotonic() - start)}
