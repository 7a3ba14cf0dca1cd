"""A service that uses Separatrix: it fits a model, watches it learn, and asks it questions.

`docker compose up` runs it. By hand, start `separatrix serve` and run `python examples/service.py`.
The readings are made up, by a seeded generator.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from separatrix import Client

SENSORS = "temperature", "vibration", "current"
TYPICAL_READINGS = {
    "healthy": (60, 2.0, 10),
    "worn bearing": (68, 5.0, 11),
    "overloaded": (80, 2.5, 15),
}
NOISE = 4, 0.7, 1


def readings(count: int, seed: int) -> tuple[dict[str, NDArray[np.float64]], list[str]]:
    """A table with a column for each sensor, and the true condition of each motor."""
    rng = np.random.default_rng(seed)
    conditions = rng.choice(list(TYPICAL_READINGS), count).tolist()
    values = rng.normal([TYPICAL_READINGS[condition] for condition in conditions], NOISE)
    return dict(zip(SENSORS, values.T, strict=True)), conditions


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit, watch and query a model of motor faults.")
    parser.add_argument("--address", help="default: SEPARATRIX_ADDRESS, or 127.0.0.1:50051")
    parser.add_argument("--token-file", type=Path, help="default: the token in SEPARATRIX_TOKEN")
    options = parser.parse_args()
    token = options.token_file.read_text() if options.token_file else None

    with Client(options.address, token=token) as client:
        job = client.submit("motors", *readings(3000, seed=0), algorithm="logistic")
        for step in job.iterations():
            print(f"iteration {step.iteration}: loss {step.metrics['loss']:.4f}")
        model = job.result()
        print(f"{model.name}:{model.version} is live ({model.stop_reason})")

        accuracy = client.evaluate("motors", *readings(1000, seed=1)).accuracy
        print(f"accuracy on new readings: {accuracy:.3f}")

        motor = {"temperature": 69.0, "vibration": 5.2, "current": 10.8}
        print(f"{motor} is: {client.predict('motors', [motor])[0]}")


if __name__ == "__main__":
    main()
