import threading
import time


def until(condition, timeout=30, what=None):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out: {what() if what else condition}"
        threading.Event().wait(0.01)
    return value
