import json
import os
import re
import subprocess
from pathlib import Path

import psutil
import pytest

from guardian.lab.running import GUARDIAN
from tests.models import call, hang, say
from tests.waiting import until

GIVE_UP = call("escalate", reason="no idea")


@pytest.fixture
def start(model, tmp_path):
    def start(*options, price="0,0"):
        named = {"GUARDIAN_MODEL": "scripted", "OPENAI_BASE_URL": model.url, "GUARDIAN_PRICE": price}
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TMPDIR": str(tmp_path), **named}
        argv = [*GUARDIAN, "eval", "--out", "out.json", "--no-second-look", *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(argv, cwd=tmp_path, env=environment, text=True, **pipes)

    return start


def finish(process):
    out, err = process.communicate()
    return process.returncode, out, err


def test_a_paid_model_needs_a_cap(start, model):
    status, _, err = finish(start(price="1,1"))
    assert (status, model.requests) == (2, [])
    assert "--max-usd" in err


def test_a_killed_run_resumes_and_its_spending_counts(start, model, tmp_path):
    # Only output is priced: a request reserves 1,024 tokens, $1.024, and a reply of 20 costs $0.02.
    options = "--only", "heat/fan_off", "--trials", "2", "--json"
    model.script = [GIVE_UP, hang()]
    process = start(*options, "--max-usd", "2", price="0,1000")
    until(lambda: len(model.requests) == 2, timeout=120)
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    finish(process)
    until(lambda: not any(map(is_running, family)))

    model.script = [GIVE_UP]
    status, out, err = finish(start(*options, "--max-usd", "2", price="0,1000"))
    assert (status, len(model.requests)) == (1, 2)
    assert "--max-usd" in err
    assert json.loads(out)["spent_usd"] == pytest.approx(1.044)

    status, out, _ = finish(start(*options, "--max-usd", "3", price="0,1000"))
    assert (status, len(model.requests)) == (0, 3)
    assert [trial["seed"] for trial in json.loads(out)["trials"]] == [1, 2]
    assert not list(tmp_path.glob("guardian-eval-*"))
    assert "other models" in finish(start(*options))[2]


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_documented_scenario_on_a_server_that_drops_tools(start, model, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/evaluation.md").read_text()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/cellar.toml").write_text(
        re.search(r"# Adding a scenario.*?```toml\n(.*?)```", manual, re.DOTALL)[1]
    )
    answer = json.dumps({"thought": "wet", "call": {"tool": "pump", "arguments": {"payload": "ON"}}})
    model.script = lambda body: say("Hello." if "tools" in body else answer)
    status, out, err = finish(start("--scenarios", "mine", "--trials", "2", "--keep", "kept"))
    assert status == 0, err
    assert re.search(r"all +2/2 100% +34% to 100%", out)
    assert sum("tools" in body for body in model.requests) == 1  # found out once
    assert '"verified"' in (tmp_path / "kept/guardian/cellar/flooded-2.jsonl").read_text()


def test_a_dead_model_stops_the_run_unscored(start, model):
    model.stop()
    status, out, err = finish(start("--only", "heat/aircon_dead", "--json"))
    assert (status, json.loads(out)["trials"]) == (1, [])
    assert "not answering" in err
