import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from playground.serving.errors import ServingError
from playground.serving.jobs import QueuedJob
from playground.serving.models import Models
from playground.serving.queue import Client, Ticket
from tests.api.served import tiny


def loaded():
    models = Models(["tiny"], {})
    models.add("tiny", tiny())
    return models


def outcome(job, after_start=lambda: None):
    """All that the job writes, and the code of the error that ends it."""

    async def read():
        output, data = job.start(Client("a")), b""
        after_start()
        try:
            while more := await output.read():
                data += more
        except ServingError as error:
            return data, error.code
        return data, None

    with ThreadPoolExecutor(1) as fresh:  # the browser's tests leave a loop running on the main thread
        return fresh.submit(asyncio.run, asyncio.wait_for(read(), 30)).result()


def test_the_reader_gets_every_write_in_order_and_then_the_error():
    def work(job):
        for number in range(5000):
            job.send(f"{number} ")
        job.model()
        job.turns(lambda: 1 / 0)

    models = loaded()
    written = "".join(f"{number} " for number in range(5000)).encode()
    assert outcome(QueuedJob(models, "tiny", work)) == (written, "internal_error")
    assert not len(models.queue("tiny"))


def test_a_job_that_is_stopped_while_it_waits_never_uses_the_model():
    models, used = loaded(), threading.Event()
    queue = models.queue("tiny")
    queue.join(Ticket(Client("b")))
    job = QueuedJob(models, "tiny", lambda job: (job.model(), job.turns(used.set)))
    assert outcome(job, job.stop) == (b"", None)
    assert (used.is_set(), len(queue)) == (False, 1)
