import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from guardian.io.child.pool import Children
from tests.models import say
from tests.waiting import until


@pytest.fixture
def children():
    with closing(Children()) as pool:
        yield pool


def pid(pool):
    return pool.call("os:getpid", {}, 30)


def shell(pool, script, timeout=60):
    return pool.call("subprocess:call", {"args": script, "shell": True}, timeout)


def dead(number):
    try:
        return psutil.Process(number).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def number_in(path):
    return int(until(lambda: path.exists() and path.read_text()))


def test_a_child_is_reused_and_carries_big_and_odd_text(children):
    first = pid(children)
    text = "é\n\udcff" * 300_000
    assert children.call("copy:copy", {"x": text}, 30) == text
    assert pid(children) == first != os.getpid()


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [("json:loads", {"s": "{"}, "JSONDecodeError"), ("nowhere:f", {}, "nowhere"), ("uuid:uuid4", {}, "UUID")],
)
def test_an_error_is_named_and_the_child_lives_on(children, function, arguments, message):
    first = pid(children)
    with pytest.raises(ChildProcessError, match=message):
        children.call(function, arguments, 30)
    assert pid(children) == first


def test_a_dead_child_is_replaced(children):
    with pytest.raises(ChildProcessError):
        children.call("os:_exit", {"status": 3}, 30)
    resting = pid(children)
    os.kill(resting, signal.SIGKILL)
    until(lambda: dead(resting))
    assert pid(children) != resting


def test_a_deadline_kills_even_what_ignores_sigterm(children, tmp_path):
    first = pid(children)
    with pytest.raises(TimeoutError):
        shell(children, f"trap '' TERM; echo $$ > {tmp_path}/pid; exec sleep 60", timeout=1)
    assert not psutil.pid_exists(first)
    until(lambda: dead(number_in(tmp_path / "pid")))


def test_parallel_calls_get_a_child_each(children, tmp_path):
    os.mkfifo(tmp_path / "meet")
    with ThreadPoolExecutor() as threads:
        scripts = [f"cat {tmp_path}/meet", f"echo > {tmp_path}/meet"]
        assert list(threads.map(lambda script: shell(children, script), scripts)) == [0, 0]


def ask(pool, server, timeout):
    body = json.dumps({"model": "m", "messages": []})
    arguments = {"base_url": server.url, "api_key": "", "body": body, "timeout": 60}
    return pool.call("guardian.io.child.chat:send", arguments, timeout)


def test_model_calls_share_a_child_and_a_deadline_spares_the_others(children, model):
    others, arrived, go_on = set(psutil.Process().children()), threading.Semaphore(0), threading.Event()

    def slow(_body):
        arrived.release()
        go_on.wait(60)
        return say("late")

    model.script = slow
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(ask, children, model, 60) for _ in range(2)]
        assert all(arrived.acquire(timeout=60) for _ in calls)
        (child,) = set(psutil.Process().children()) - others
        with pytest.raises(TimeoutError):
            ask(children, model, 0.1)
        go_on.set()
        assert [call.result()["status"] for call in calls] == [200, 200]
    assert not child.is_running()


def test_close_ends_calls_in_flight_and_refuses_more(children, tmp_path):
    with ThreadPoolExecutor() as threads:
        call = threads.submit(shell, children, f"echo $PPID > {tmp_path}/pid; exec sleep 60")
        child = number_in(tmp_path / "pid")
        children.close()
        assert isinstance(call.exception(), ChildProcessError)
    assert not psutil.pid_exists(child)
    with pytest.raises(ChildProcessError):
        pid(children)


def test_an_idle_child_is_reaped_and_leaves_no_thread():
    before = set(threading.enumerate())
    with closing(Children(idle=0.05)) as pool:
        child = pid(pool)
        until(lambda: not psutil.pid_exists(child) and set(threading.enumerate()) <= before)


def test_retiring_never_races_with_a_call():
    with closing(Children(idle=0)) as pool:
        assert [pool.call("copy:copy", {"x": n}, 30) for n in range(20)] == list(range(20))


def test_a_child_outlives_the_thread_that_started_it(children):
    with ThreadPoolExecutor() as threads:
        first = threads.submit(pid, children).result()
    assert pid(children) == first


def test_kill_9_of_the_parent_ends_child_and_git_and_leaves_no_lock(tmp_path):
    script = (
        "git init -q && touch a && git add a && GIT_EDITOR='echo $$ > pid; sleep 60 #' "
        "git -c user.name=a -c user.email=a@example.org commit -a"
    )
    code = (
        "import sys; from guardian.io.child.pool import Children\n"
        "Children().call('subprocess:call', {'args': sys.argv[1], 'shell': True, 'cwd': sys.argv[2]}, 60)"
    )
    with subprocess.Popen([sys.executable, "-c", code, script, tmp_path]) as parent:
        number_in(tmp_path / "pid")
        family = psutil.Process(parent.pid).children(recursive=True)
        locked = (tmp_path / ".git/index.lock").exists()
        parent.kill()
    until(lambda: all(dead(process.pid) for process in family), timeout=5)
    assert locked and not (tmp_path / ".git/index.lock").exists()


def test_a_child_is_isolated(children, tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    assert children.call("os:getenv", {"key": "OPENAI_API_KEY"}, 30) is None
    assert children.call("pprint:pprint", {"object": "stray"}, 30) is None
    assert shell(children, "echo stray; cat") == 0
    assert os.getsid(pid(children)) != os.getsid(0)


def test_a_call_costs_little_cpu(children):
    pid(children)
    start = time.thread_time()
    for _ in range(500):
        pid(children)
    assert (time.thread_time() - start) / 500 < 0.0003


@pytest.mark.skipif(os.geteuid() != 0, reason="only root has root to give up")
def test_the_child_that_talks_to_a_model_gives_root_up_and_the_one_for_git_keeps_it(children):
    others = set(psutil.Process().children())
    children.call("guardian.io.child.price_table:rates", {"name": "x", "base_url": "http://127.0.0.1"}, 60)
    (humble,) = set(psutil.Process().children()) - others
    assert 0 not in (*humble.uids(), *humble.gids())

    assert "CapPrm:\t0000000000000000" in Path(f"/proc/{humble.pid}/status").read_text()
    assert children.call("os:getuid", {}, 30) == 0
