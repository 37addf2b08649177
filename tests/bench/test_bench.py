"""`warren bench` counts truly, and `make bench` turns its reports into a table. Nothing here is timed."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from bench.chart import chart
from bench.results import Line
from bench.row import Figure, Row
from harness import warren
from support import unique


def bench(cluster, flags):
    near, far, _ = cluster.amqp_urls
    done = warren("bench", "--json", "--url", near, "--consumer-url", far, *flags.split())
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("flags", "confirmed", "delivered"),
    [
        ("--priorities 11 --publishers 3 --consumers 2 --queues 4 --rate 5000", 50, 50),
        ("--exchange fanout --queues 3 --size 0", 50, 150),
        ("--exchange topic --bindings 20 --transaction 7", 50, 50),
        ("--exchange headers --bindings 20 --get", 50, 50),
        ("--reply direct --size 200000", 0, 50),
        ("--dead-letter rejected", 50, 50),
        ("--delay 50", 50, 50),
        ("--churn connections", 50, 50),
    ],
)
def test_every_message_of_a_load_is_accounted_for(shared_cluster, flags, confirmed, delivered):
    report = bench(shared_cluster, f"--messages 50 {flags}")
    assert [report[count] for count in ("published", "confirmed", "delivered", "early")] == [
        50,
        confirmed,
        delivered,
        0,
    ]


def test_a_drain_takes_no_more_than_it_is_asked_to(shared_cluster, channel_on):
    queue = unique()
    bench(shared_cluster, f"--queue {queue} --messages 100 --consumers 0")
    bench(shared_cluster, f"--queue {queue} --messages 30 --publishers 0")
    assert channel_on(shared_cluster[0]).queue_delete(queue).method.message_count == 70


def test_a_refused_login_is_explained_without_the_password(shared_cluster):
    done = warren("bench", "--url", f"amqp://guest:hunter2@{shared_cluster[0].amqp}")
    assert done.returncode == 1
    assert "ACCESS_REFUSED" in done.stderr
    assert "hunter2" not in done.stderr


def test_the_lead_is_the_median_ratio_whichever_way_is_better():
    row = Row("name", "A <row>", "", [])
    rate = Line(row, Figure("", "rate", "/s", lead=10), warren=[100, 900, 300], peer=[10, 10, 100])
    latency = Line(row, Figure("", "latency", "ms", lead=2), warren=[4], peer=[2])
    assert (rate.lead, rate.is_met, latency.lead, latency.is_met) == (10, True, 0.5, False)
    assert "A <row>: latency" in ElementTree.fromstring(chart([rate, latency], "Peer")).itertext()


def test_a_row_runs_on_both_brokers_and_reaches_the_table(shared_cluster, tmp_path):
    peer = [f"--peer-url={url}" for url in shared_cluster.amqp_urls]
    command = [sys.executable, "-m", "bench", "churn/connections", "--runs=1", "--scale=0.005", f"--output={tmp_path}"]
    subprocess.run([*command, *peer], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, check=True)

    sides = json.loads((tmp_path / "results.json").read_text())["churn/connections"]
    assert {side: [run["lost"] for run in series["runs"]] for side, series in sides.items()} == {
        "warren": [0],
        "peer": [0],
    }
    assert "A connection for every message: cycles" in (tmp_path / "results.md").read_text()
    assert (tmp_path / "wide.svg").exists()
