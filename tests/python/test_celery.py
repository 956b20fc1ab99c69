"""A Celery worker in a process of its own, with the store as its broker and its result store."""

import os
import subprocess
import sys
from collections.abc import Iterator

import pytest
from celery import Celery, chord

URL = f"redis://127.0.0.1:{os.environ['SEALKV_PORT']}"
PATIENCE = 100

app = Celery("test_celery", broker=f"{URL}/0", backend=f"{URL}/1")


@app.task
def divide(dividend: int, divisor: int) -> int:
    return dividend // divisor


@app.task
def total(numbers: list[int]) -> int:
    return sum(numbers)


@pytest.fixture(scope="module", autouse=True)
def worker() -> Iterator[None]:
    command = [sys.executable, "-B", "-m", "celery", "--app", "test_celery", "worker"]
    with subprocess.Popen(command) as process:
        yield
        process.terminate()


def test_a_job_gives_its_result_or_its_error() -> None:
    assert divide.delay(84, 2).get(timeout=PATIENCE) == 42
    with pytest.raises(ZeroDivisionError):
        divide.delay(1, 0).get(timeout=PATIENCE)


def test_a_chord_joins_its_jobs() -> None:
    assert chord(divide.s(10 * n, 2) for n in range(10))(total.s()).get(timeout=PATIENCE) == 225


def test_the_worker_answers_a_broadcast() -> None:
    assert len(app.control.ping(timeout=PATIENCE, limit=1)) == 1
