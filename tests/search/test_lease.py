import time

from upath import UPath

from plica.runs import lock


def test_a_lease_outlasts_an_outage(monkeypatch):
    monkeypatch.setattr(lock, "_HEARTBEAT_SECONDS", 0.01)
    run, attempts = UPath("memory://outage/run"), []

    def unreachable(*_):
        attempts.append(1)
        raise ConnectionError

    with lock.sole_writer(run):
        monkeypatch.setattr(type(run), "write_bytes", unreachable)
        deadline = time.monotonic() + 10
        while len(attempts) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
    assert len(attempts) >= 2
