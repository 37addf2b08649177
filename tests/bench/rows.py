"""Every row of the benchmark, by group. Flags are those of `warren bench`, whose defaults are the usual load."""

from dataclasses import replace
from functools import partial

from bench import scenarios
from bench.row import Figure, Row, Unpaired
from bench.trial import EVERYWHERE, ON_FOLLOWER


def deliveries(lead: float = 2) -> Figure:
    return Figure("per_second.delivered", "deliveries", "/s", lead)


def cycles(lead: float = 2) -> Figure:
    return Figure("per_second.cycles", "cycles", "/s", lead)


def confirm_p50(lead: float | None = 2) -> Figure:
    return Figure("confirm_ms.p50", "confirm p50", "ms", lead)


def delivery_p99(lead: float | None = 2) -> Figure:
    return Figure("delivery_ms.p99", "publish to delivery p99", "ms", lead)


def pause(limit_ms: float) -> Figure:
    return Figure("longest_confirm_pause_ms", "longest pause in confirms", "ms", limit=limit_ms)


def on_both(row: Row) -> list[Row]:
    return [
        replace(row, name=f"{row.name}/leader", title=f"{row.title}, on the leader"),
        replace(row, name=f"{row.name}/follower", title=f"{row.title}, on a follower", placement=ON_FOLLOWER),
    ]


def classic(row: Row) -> Row:
    return replace(row, name=f"classic/{row.name}", title=f"{row.title} (peer: classic queue)", peer_queues="classic")


ONE_AT_A_TIME, PACED = "--unconfirmed 1", "--rate 5000"
CROWD = "--size 256 --publishers 48 --unconfirmed 10 --consumers 48 --prefetch 20 --queues 12"
FAN_OUT = "--exchange fanout --queues 10 --consumers 10 --unconfirmed 100"
ROUND_TRIP = Figure("delivery_ms.p50", "round trip p50", "ms", 2)

MAIN = [
    *on_both(Row("16b", "16 B", "--size 16", [deliveries(20)])),
    *on_both(Row("priorities", "16 B, 11 priorities", "--size 16 --priorities 11", [deliveries(20)])),
    *on_both(Row("1kb", "1 KB", "", [deliveries(10)])),
    *on_both(Row("64kb", "64 KB", "--size 65536 --unconfirmed 100 --prefetch 100", [deliveries(2)])),
    *on_both(Row("confirm", "1 KB, one unconfirmed", ONE_AT_A_TIME, [confirm_p50(2)])),
    *on_both(Row("worker", "Prefetch 1, 10,000/s published", "--rate 10000 --prefetch 1", [deliveries(3)])),
    *on_both(Row("paced", "1 KB at 5,000/s", PACED, [delivery_p99(5)])),
    Row("crowd", "48 publishers, 48 consumers, 12 queues", CROWD, [deliveries(10)], EVERYWHERE),
    Row("fanout", "1 KB to 10 queues", FAN_OUT, [deliveries(20)]),
    Row(
        "queues",
        "1,000 queues",
        partial(scenarios.many_queues, count=1000),
        [Figure("declare_seconds", "declaring", "s", 20), deliveries(50), Figure("memory_mb", "memory", "MB", 5)],
        fresh=True,
    ),
    Row(
        "backlog",
        "2,000,000 of 1 KB",
        scenarios.backlog,
        [
            Figure("fill", "fill", "/s", 10),
            Figure("drain", "drain after a restart", "/s", 10),
            Figure("memory_mb", "memory", "MB", limit=150),
            Figure("restart_seconds", "restart to first delivery", "s", limit=2.5),
        ],
        fresh=True,
    ),
    Row("single", "One node, 1 KB (peer: classic queue)", "", [deliveries(10)], nodes=1, peer_queues="classic"),
]

WIDE = [
    Row("size/0", "Empty bodies", "--size 0", [deliveries()]),
    Row("size/333", "333 B", "--size 333", [deliveries()]),
    Row("size/5000", "5,000 B", "--size 5000", [deliveries()]),
    Row("size/131073", "131,073 B", "--size 131073 --unconfirmed 50 --prefetch 50", [deliveries()]),
    Row("size/3000000", "3 MB", "--size 3000000 --unconfirmed 8 --prefetch 8", [deliveries()]),
    Row("topic", "Topic, 1,000 bindings", "--size 256 --exchange topic --bindings 1000", [deliveries()]),
    Row("headers", "Headers, 1,000 bindings", "--size 256 --exchange headers --bindings 1000", [deliveries()]),
    Row("get", "basic.get, 10,000/s published", "--get --rate 10000", [deliveries()]),
    Row("reply/queue", "Request and reply, exclusive queue", f"--reply queue {ONE_AT_A_TIME}", [ROUND_TRIP]),
    Row("reply/direct", "Request and reply, direct reply-to", f"--reply direct {ONE_AT_A_TIME}", [ROUND_TRIP]),
    Row("reply/many", "Request and reply, 100 at a time", "--reply direct --unconfirmed 100", [deliveries()]),
    Row("transactions/1", "Transactions of 1", "--transaction 1", [deliveries()]),
    Row("transactions/100", "Transactions of 100", "--transaction 100", [deliveries()]),
    Row("dead-letters", "Every message rejected and dead-lettered", "--dead-letter rejected", [deliveries()]),
    Row("tls", "TLS (peer: without)", scenarios.over_tls, [deliveries()]),
    Row("transient", "Transient, no confirms", "--transient --no-confirms", [deliveries()]),
    Row("churn/queues", "A queue for every message", "--churn queues --consumers 0", [cycles()]),
    Row(
        "churn/connections",
        "A connection for every message",
        scenarios.connection_churn,
        [cycles(), Figure("lost", "lost", "", limit=0)],
    ),
    Row(
        "pika",
        "pika",
        scenarios.with_pika,
        [Figure("publish", "confirmed one by one", "/s", 2), Figure("consume", "deliveries", "/s")],
    ),
    Row(
        "cold",
        "2,000,000 of 1 KB, cold page cache",
        partial(scenarios.backlog, cold=True),
        [Figure("drain", "drain", "/s", 2), Figure("restart_seconds", "restart to first delivery", "s", 2)],
    ),
    Row("slow-follower", "One follower stopped 80% of the time", scenarios.slow_follower, [deliveries()]),
    Row("slow-sync/1kb", "1 KB, fsync 3 ms slower", "", [deliveries()], slow_sync=True),
    Row("slow-sync/confirm", "One unconfirmed, fsync 3 ms slower", ONE_AT_A_TIME, [confirm_p50()], slow_sync=True),
    classic(Row("16b", "16 B", "--size 16", [deliveries(1)])),
    classic(Row("1kb", "1 KB", "", [deliveries(1)])),
    classic(Row("transient", "Transient, no confirms", "--transient --no-confirms", [deliveries(1)])),
    classic(Row("confirm", "1 KB, one unconfirmed", ONE_AT_A_TIME, [confirm_p50(None)])),
    classic(Row("paced", "1 KB at 5,000/s", PACED, [delivery_p99(None)])),
    classic(Row("reply", "Direct reply-to", f"--reply direct {ONE_AT_A_TIME}", [replace(ROUND_TRIP, lead=None)])),
]

RATE = replace(deliveries(), lead=None)
SCALE = [
    *(
        Unpaired(
            f"bindings/{kind}-{count}",
            f"{kind.title()}, {count:,} bindings",
            f"--size 16 --exchange {kind} --bindings {count}",
            [RATE],
        )
        for kind in ("direct", "topic", "headers")
        for count in (10, 100_000)
    ),
    Unpaired(
        "100k-queues",
        "100,000 queues",
        partial(scenarios.many_queues, count=100_000),
        [Figure("declare_seconds", "declaring", "s"), RATE, Figure("memory_mb", "memory", "MB")],
    ),
    Unpaired(
        "http",
        "HTTP with 100,000 queues",
        scenarios.http_with_many_queues,
        [
            Figure("page_ms", "a page of queues", "ms", limit=100),
            Figure("scrape_ms", "anonymous scrape", "ms", limit=100),
            Figure("queue_scrape_ms", "per-queue scrape", "ms", limit=1000),
            Figure("quiet_p99", "confirm p99 without them", "ms"),
            Figure("confirm_ms.p99", "confirm p99 with them", "ms"),
        ],
    ),
    Row(
        "idle-connections",
        "10,000 idle connections",
        scenarios.idle_connections,
        [Figure("kb", "memory for each", "KB", limit=50)],
        fresh=True,
    ),
    Unpaired(
        "memory",
        "20,000,000 of 16 B",
        scenarios.memory_per_message,
        [Figure("bytes", "memory for each further one", "B", limit=24)],
    ),
    Unpaired(
        "delayed",
        "5,000,000 delayed, 10,000/s falling due",
        scenarios.delayed,
        [
            Figure("bytes", "memory for each", "B", limit=64),
            Figure("delivery_ms.p99", "lateness p99", "ms", limit=20),
            Figure("early", "early", "", limit=0),
        ],
    ),
    Unpaired(
        "expiry",
        "1,000,000 expiring at once",
        scenarios.mass_expiry,
        [
            Figure("confirm_ms.p99", "another queue's confirm p99", "ms", limit=50),
            Figure("expiry_seconds", "until all are dead-lettered", "s"),
        ],
    ),
    Unpaired("idle", "An idle cluster", scenarios.idle_writes, [Figure("bytes", "written to disk", "B", limit=0)]),
    Unpaired(
        "disk",
        "10 GB past one unacked message",
        scenarios.disk_after_flow,
        [Figure("disk_mb", "disk of a node", "MB", limit=500)],
    ),
]

FAULTS = [
    Row("failover/killed", "Leader killed", partial(scenarios.failover, kill=True), [pause(100)]),
    Row("failover/frozen", "Leader frozen", partial(scenarios.failover, kill=False), [pause(1000)]),
    Unpaired("failover/stopped", "Leader stopped and started", scenarios.rolling_restart, [pause(100)]),
    Unpaired(
        "refill",
        "A wiped node refilled with 2 GB",
        scenarios.refill,
        [Figure("refill_seconds", "until it votes", "s", limit=30), pause(100)],
    ),
    Unpaired(
        "elections",
        "10 minutes at full load, with 16 MiB messages",
        scenarios.elections,
        [Figure("elections", "elections", "", limit=0)],
    ),
]

GROUPS = {"main": MAIN, "wide": WIDE, "scale": SCALE, "faults": FAULTS}
