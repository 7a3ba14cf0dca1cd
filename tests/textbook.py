"""Small examples whose answers are known."""

from contextlib import contextmanager

import numpy as np

# Li Hang, Statistical Learning Methods, chapter 2.
THREE_POINTS = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
NINE_POINTS = (
    [
        [75, 145],
        [80, 150],
        [85, 155],
        [55, 105],
        [60, 100],
        [65, 95],
        [110, 100],
        [100, 100],
        [110, 80],
    ],
    [1, 1, 1, 2, 2, 2, 3, 3, 3],
)
NINE_POINT_QUERIES = [[60, 140], [80, 125], [90, 110]]


def blobs(rows=120, features=4, classes=3, seed=0, distance=2.0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    centres = np.random.default_rng(99).normal(size=(classes, features)) * distance
    return rng.normal(size=(rows, features)) + centres[y], y


def submit_endless(client, name, epochs=10**12):
    """A perceptron on random labels, which no plane separates."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2000, 20)), rng.integers(2, size=2000)
    return client.submit(name, x, y, "perceptron", {"max_epochs": epochs})


def running(job):
    """The job, once it has logged an event."""
    next(iter(job.iterations()))
    return job


@contextmanager
def workers_held(client, workers=4):
    """Jobs that are submitted in the block stay queued, on a server of at most so many workers."""
    endless = [submit_endless(client, "holding-a-worker") for _ in range(workers)]
    try:
        yield
    finally:
        for job in reversed(endless):
            job.cancel()


def noted(result, *words):
    """Whether one note of a version or an evaluation has all these words."""
    return any(all(word in note for word in words) for note in result.notes)
