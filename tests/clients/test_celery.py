"""A Celery worker on one node, and its callers on another."""

import sys

import pytest

from clients import celery_tasks
from harness import spawn, wait_until
from support import PATIENCE


@pytest.fixture
def app(make, url):
    name = make.exchange_name(make.queue_name())
    make.exchange_name(f"{name}.pidbox")
    make.exchange_name(f"reply.{name}.pidbox")
    with celery_tasks.application(url(), name) as app:
        yield app


@pytest.fixture
def start_worker(app, url, tmp_path):
    workers, log = [], tmp_path / "worker.log"

    def start_worker():
        env = {"BROKER_URL": url(far=True), "QUEUE": app.conf.task_default_queue, "C_FORCE_ROOT": "1"}
        workers.append(spawn([sys.executable, celery_tasks.__file__], log, env))
        wait_until(lambda: " ready." in log.read_text(), "the worker")
        return f"{app.conf.task_default_queue}@tests"

    yield start_worker
    for worker in workers:
        worker.terminate()
        worker.wait(2 * PATIENCE)
        print(log.read_text())


def test_tasks_run_by_priority_and_their_results_and_errors_come_back(app, start_worker):
    notes = {priority: app.send_task("note", [priority], priority=priority) for priority in (1, 9, 0, 5)}
    start_worker()
    assert notes[0].get(PATIENCE) == [9, 5, 1, 0]
    sums = [app.send_task("add", [n, n]) for n in range(10)]
    assert [result.get(PATIENCE) for result in sums] == list(range(0, 20, 2))
    with pytest.raises(ZeroDivisionError):
        app.send_task("divide", [1, 0]).get(PATIENCE)


def test_worker_answers_inspect_and_takes_new_tasks_while_countdowns_exceed_its_prefetch(app, start_worker):
    name = start_worker()
    inspect = app.control.inspect([name], timeout=PATIENCE)
    assert inspect.ping() == {name: {"ok": "pong"}}
    waiting = {app.send_task("add", [n, n], countdown=3600).id for n in range(5)}
    assert app.send_task("add", [2, 3]).get(PATIENCE) == 5
    assert {task["request"]["id"] for task in inspect.scheduled()[name]} == waiting
    assert app.send_task("add", [3, 4], countdown=0.2).get(PATIENCE) == 7
