"""One run of real nodes under faults and load."""

import random
import sys
import time
from itertools import cycle
from pathlib import Path

from chaos import network
from chaos.checker import History
from chaos.clients import Load
from chaos.faults import FAULTS, SPARING_THE_OTHERS, linger, mend
from harness import Cluster, wait_until

# Small segments keep snapshots, compaction and transfers under way much of the time.
FLAGS = ["--segment-size", "256KiB"]
LOGIN = {"WARREN_DEFAULT_USER": "chaos", "WARREN_DEFAULT_PASS": "chaos"}
COUNTED = "name,messages,messages_ready,messages_unacknowledged,message_stats.publish,message_stats.ack"


def run(directory: Path, seconds: float) -> History:
    """Does every fault at least once."""
    cluster = Cluster(directory, flags=FLAGS, env=LOGIN, host_of=network.host)
    network.separate(cluster)
    with cluster:
        load = Load(cluster.amqp_urls)
        load.start()
        try:
            torment(cluster, load, time.monotonic() + seconds)
            load.stop_publishing()
            wait_until(lambda: is_drained(cluster), "the queues to drain")
        except TimeoutError as error:
            load.record("failure", what=str(error))
        load.stop()
        take_stock(cluster, load)
    return History(load.events)


def torment(cluster: Cluster, load: Load, end: float) -> None:
    for done, fault in enumerate(cycle(random.sample(FAULTS, len(FAULTS)))):
        load.advance(100)
        if done >= len(FAULTS) and time.monotonic() > end:
            return
        victim = random.choice([cluster.leader(), random.choice(cluster.nodes)])
        print(f"{time.strftime('%T')} {fault.__name__}: {victim}, after {load.confirmed} confirms", file=sys.stderr)
        struck = [victim] if fault in SPARING_THE_OTHERS else cluster.nodes
        load.record("fault", what=fault.__name__, nodes=[node.id for node in struck])
        fault(cluster, victim, random.sample([node for node in cluster if node is not victim], 2))
        linger()
        mend(cluster)
        load.record("mended")


def is_drained(cluster: Cluster) -> bool:
    def is_empty() -> bool:
        delay, vhost = (cluster[0].get_json(path) or {} for path in ("/api/exchanges/%2f/delay", "/api/vhosts/%2f"))
        time.sleep(0.5)
        return (delay.get("messages_delayed"), vhost.get("messages")) == (0, 0)

    # A message that is being rerouted shows in neither count.
    return is_empty() and is_empty()


def take_stock(cluster: Cluster, load: Load) -> None:
    for node in cluster:
        queues = node.get_json(f"/api/queues?columns={COUNTED}") or []
        load.record("replica", at="the end", state=str(queues))
        for queue in queues:
            load.record(
                "leftover", queue=queue["name"], ready=queue["messages_ready"], unacked=queue["messages_unacknowledged"]
            )
        for line in node.log().splitlines():
            is_exit = line.startswith("error:") and "No space left on device" not in line
            if is_exit or "panicked at" in line or "differs from this node's" in line:
                load.record("failure", what=f"{node}: {line}")
