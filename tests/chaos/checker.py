"""Judges a history of events, whether the simulation or real clients wrote it.

| Event    | Fields                                     | Meaning                                                     |
|----------|--------------------------------------------|-------------------------------------------------------------|
| publish  | id, queue, body, due_ms, group (its tx),   | It should reach `queue` no sooner than `due_ms`,            |
|          | line, number                               | and in order of `number` among those of its `line`          |
| confirm  | id                                         | The broker confirmed it, or committed its transaction       |
| deliver  | id, queue, body, redelivered, consumer     |                                                             |
| settled  | id                                         | The broker answered a request that followed its ack         |
| replica  | at, state                                  | What a node held at that point                              |
| leftover | queue, ready, unacked                      | What a node held after everything was consumed              |
| fault    | what, nodes                                | These nodes may drop their clients until the next `mended`  |
| dropped  | node, served_ms, what                      | A connection was lost that had worked at `served_ms`        |
| failure  | what                                       | A panic, an unexpected exit, or no recovery                 |

Each also has `event` and `ms`, and they stand in the order in which they happened.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from typing import Any

Event = dict[str, Any]

# The log's clock may gain one part in 2,000 on its way toward a wall clock, and counts whole milliseconds.
CLOCK_SLACK_MS = 10
NEVER: Event = {"ms": math.inf}


class History:
    def __init__(self, events: Iterable[Event]) -> None:
        self.events = list(events)
        self.of: dict[str, list[Event]] = defaultdict(list)
        for event in self.events:
            self.of[event["event"]].append(event)
        self.published = {event["id"]: event for event in self.of["publish"]}
        self.delivered = {event["id"] for event in self.of["deliver"]}

    def known_deliveries(self) -> Iterator[tuple[Event, Event]]:
        return ((got, self.published[got["id"]]) for got in self.of["deliver"] if got["id"] in self.published)


def lost(history: History) -> Iterator[str]:
    return (event["id"] for event in history.of["confirm"] if event["id"] not in history.delivered)


def invented(history: History) -> Iterator[str]:
    return iter(history.delivered - history.published.keys())


def altered(history: History) -> Iterator[str]:
    return (got["id"] for got, sent in history.known_deliveries() if any(got[k] != sent[k] for k in ("body", "queue")))


def repeated_unflagged(history: History) -> Iterator[str]:
    """The first delivery may reach one consumer after a later one has reached another, from a node that was frozen."""
    unflagged, seen = set(), set()
    for got in history.of["deliver"]:
        if not got["redelivered"]:
            if got["id"] in unflagged or (got["id"], got["consumer"]) in seen:
                yield got["id"]
            unflagged.add(got["id"])
        seen.add((got["id"], got["consumer"]))


def acked_twice(history: History) -> Iterator[str]:
    """An ack that has been committed is final, so nobody else can have one committed."""
    settled = Counter(event["id"] for event in history.of["settled"])
    return (name for name, count in settled.items() if count > 1)


def out_of_order(history: History) -> Iterator[str]:
    latest: dict[tuple[str, str], int] = {}
    for got, sent in history.known_deliveries():
        if sent["line"] is not None and not got["redelivered"]:
            if sent["number"] < latest.get((got["consumer"], sent["line"]), 0):
                yield got["id"]
            latest[got["consumer"], sent["line"]] = sent["number"]


def early(history: History) -> Iterator[str]:
    for got, sent in history.known_deliveries():
        if got["ms"] < sent["due_ms"] - CLOCK_SLACK_MS:
            yield f"{got['id']} by {sent['due_ms'] - got['ms']:.0f} ms"


def half_a_transaction(history: History) -> Iterator[str]:
    outcomes = defaultdict(set)
    for event in history.of["publish"]:
        outcomes[event["group"]].add(event["id"] in history.delivered)
    return (group for group, seen in outcomes.items() if group is not None and len(seen) > 1)


def replicas_differ(history: History) -> Iterator[str]:
    states = defaultdict(set)
    for event in history.of["replica"]:
        states[event["at"]].add(event["state"])
    return (f"at {at}" for at, seen in states.items() if len(seen) > 1)


def left_behind(history: History) -> Iterator[str]:
    leftovers = (event for event in history.of["leftover"] if event["ready"] or event["unacked"])
    return ("{queue} has {ready} ready and {unacked} unacked".format(**event) for event in leftovers)


def bystander_dropped(history: History) -> Iterator[str]:
    spans = list(zip_longest(history.of["fault"], history.of["mended"], fillvalue=NEVER))
    for drop in history.of["dropped"]:
        during = (fault for fault, mended in spans if fault["ms"] <= drop["ms"] and drop["served_ms"] <= mended["ms"])
        if not any(drop["node"] in fault["nodes"] for fault in during):
            yield "node {node} at {ms:.0f} ms: {what}".format(**drop)


def failure(history: History) -> Iterator[str]:
    return (event["what"] for event in history.of["failure"])


def proves_nothing(history: History) -> Iterator[str]:
    return (f"no {kind} event" for kind in ("confirm", "deliver", "replica", "leftover") if not history.of[kind])


RULES: list[Callable[[History], Iterator[str]]] = [
    lost,
    invented,
    altered,
    repeated_unflagged,
    acked_twice,
    out_of_order,
    early,
    half_a_transaction,
    replicas_differ,
    left_behind,
    bystander_dropped,
    failure,
    proves_nothing,
]


def violations(history: History) -> dict[str, list[str]]:
    """The first few cases of each rule that is broken."""
    found = {rule.__name__: list(rule(history))[:5] for rule in RULES}
    return {name: cases for name, cases in found.items() if cases}
