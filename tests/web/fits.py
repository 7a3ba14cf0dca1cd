"""Jobs that the dashboard's tests look at."""

import numpy as np

MARKUP = "<img src=x onerror=alert(1)>"


def submit_restless_line(client, name, labels=("low", "high")):
    """A perceptron on two features and random labels, whose line never comes to rest."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(200, 2)), rng.choice(labels, 200)
    return client.submit(name, x, y, "perceptron", {"max_epochs": 10**15})
