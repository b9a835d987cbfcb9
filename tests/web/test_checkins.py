from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from guardian.lab.broker import free_port

JOBS = """
[sensor.backup]
type = "checkin"
every = "10m"

[sensor.sync]
type = "checkin"
cron = "0 3 1 1 *"

[rule.late]
watch = "backup"
"""


def call(url, data=None):
    with urlopen(url, data) as answer:
        return answer.read()


def test_a_job_that_is_late_or_fails_is_a_fault_until_it_calls(home):
    home.configure(f'[web]\nlisten = "127.0.0.1:{free_port()}"', JOBS).simulate()
    urls = home.json("web")["checkins"]
    with pytest.raises(HTTPError, match="404"):
        call(urls["sync"].replace("/sync/", "/backup/"))
    home.advance(400)
    home.simulate().advance(200)
    assert not home.events("opened")
    home.advance(70)
    assert "The job backup is late" in home.see("opened")["text"]
    assert call(urls["backup"]) == b"OK\n"
    home.see("closed")
    call(f"{urls['backup']}/3", b"")
    assert "The job backup has failed with status 3" in home.see("opened", 2)["text"]
