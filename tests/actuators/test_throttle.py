import os
import re
import signal
import subprocess
import sys
import time

import msgspec
import psutil
import pytest

from actuators import keeper
from actuators.base import Refused, Status
from actuators.throttle import ThrottleActuator
from tests.waiting import until

DAEMON = """
import pathlib, sys
from actuators.base import Context
from actuators.throttle import ThrottleActuator, ThrottleSettings
throttle = ThrottleActuator(ThrottleSettings(pid_file=pathlib.Path(sys.argv[1])), Context("t", None, None))
throttle.apply(throttle.preview({}), "")
sys.stdin.read()
"""


def stopped(job):
    return {process.status() == psutil.STATUS_STOPPED for process in (job, *job.children())}


@pytest.fixture
def pause(make, job, tmp_path):
    return make(ThrottleActuator, pid_file=tmp_path / "job.pid")


def test_pauses_and_resumes_a_whole_job(pause, act, job):
    preview, outcome = act(pause)
    assert (outcome.status, pause.options()) == (Status.SUCCESS, [{}])
    until(lambda: stopped(job) == {True})
    for _ in range(2):
        assert pause.undo(preview, {}, "").status is Status.SUCCESS
        assert stopped(job) == {False}


def test_a_level_really_slows_it_down(make, act, job, tmp_path):
    throttle = make(ThrottleActuator, match=re.escape(str(tmp_path)), levels=(0, 20))
    act(throttle, level=0)
    preview, _ = act(throttle, level=20)
    start, used = time.monotonic(), sum(job.cpu_times()[:2])
    until(lambda: sum(job.cpu_times()[:2]) > used + 0.2)
    assert time.monotonic() - start > 0.6
    throttle.undo(preview, {}, "")
    assert stopped(job) == {False}


@pytest.mark.parametrize("victims", ["daemon", "keeper", "both"])
def test_nothing_stays_paused_after_a_kill(pause, job, tmp_path, victims):
    preview = pause.preview({})
    with subprocess.Popen(
        [sys.executable, "-c", DAEMON, tmp_path / "job.pid"], stdin=subprocess.PIPE
    ) as daemon:
        until(lambda: stopped(job) == {True})
        [holder] = psutil.Process(daemon.pid).children()
        if victims == "both":
            daemon.send_signal(signal.SIGSTOP)
        if victims != "daemon":
            holder.kill()
        if victims != "keeper":
            daemon.kill()
        if victims == "both":
            pause.undo(preview, {}, "")
        until(lambda: stopped(job) == {False})


def test_what_the_owner_stopped_stays_stopped(pause, act, job):
    job.suspend()
    until(lambda: job.status() == psutil.STATUS_STOPPED)
    pause.undo(act(pause)[0], {}, "")
    assert job.status() == psutil.STATUS_STOPPED


def test_a_reused_pid_is_left_alone(pause, job, tmp_path):
    earlier = keeper.identity(job.pid).replace(":", ":1", 1)
    stale = msgspec.structs.replace(pause.preview({}), plan={"level": 0, "processes": [earlier]})
    assert pause.apply(stale, "").status is Status.LASTING
    assert stopped(job) == {False}
    os.utime(tmp_path / "job.pid", (0, time.time() - 3600))
    with pytest.raises(Refused):
        pause.preview({})


def test_guardian_and_its_family_are_spared(make, tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as helper:
        for pid in (os.getpid(), helper.pid):
            (tmp_path / "pid").write_text(str(pid))
            with pytest.raises(Refused):
                make(ThrottleActuator, pid_file=tmp_path / "pid").preview({})
    (tmp_path / "pid").write_text(str(os.getpid()))
    script = DAEMON.replace('throttle.apply(throttle.preview({}), "")', "throttle.preview({})")
    child = subprocess.run([sys.executable, "-c", script, tmp_path / "pid"], input=b"", capture_output=True)
    assert b"no declared process" in child.stderr
