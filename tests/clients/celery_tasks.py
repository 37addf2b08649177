"""The application that the Celery tests run a worker for."""

import os

from celery import Celery


def application(broker_url, queue):
    app = Celery("tasks", broker=broker_url, backend="rpc://", set_as_current=False)
    app.conf.update(
        task_default_queue=queue,
        control_exchange=queue,
        task_queue_max_priority=9,
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        broker_transport_options={"confirm_publish": True},
    )
    finished = []

    @app.task(name="add", shared=False)
    def add(a, b):
        return a + b

    @app.task(name="divide", shared=False)
    def divide(a, b):
        return a / b

    @app.task(name="note", shared=False)
    def note(word):
        """Returns the words of all the notes that this worker has run."""
        finished.append(word)
        return finished

    return app


if __name__ == "__main__":
    worker = application(os.environ["BROKER_URL"], os.environ["QUEUE"])
    worker.worker_main(["worker", "--concurrency=1", "--loglevel=INFO", f"--hostname={os.environ['QUEUE']}@tests"])
