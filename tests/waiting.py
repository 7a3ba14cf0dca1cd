import time


def eventually(condition, seconds=30):
    """The condition's first true value. The limit is there to end a hang, and times nothing."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.02)
    return value
