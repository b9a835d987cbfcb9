"""`guardian eval --real`, which boots hosts of its own."""

import json
import os
import re
import subprocess
from pathlib import Path

from guardian.lab.running import GUARDIAN
from tests.models import call, calls

MANUAL = (Path(__file__).parents[2] / "docs/evaluation.md").read_text()


def evaluate(folder, *options, status=0, **environment):
    environment |= {"PATH": os.environ["PATH"], "HOME": str(folder)}
    argv = [*GUARDIAN, "eval", "--real", "--json", "--jobs", "2", *options]
    done = subprocess.run(argv, cwd=folder, env=environment, text=True, capture_output=True)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def test_the_documented_fault_is_sound_and_one_whose_fix_does_harm_is_not(tmp_path):
    fault = re.search(r"## Adding a fault.*?```toml\n(.*?)```", MANUAL, re.DOTALL)[1]
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/good.toml").write_text(fault)
    careless = fault.replace('fix = "', 'fix = "rm /srv/photos/holiday-1.jpg; chmod 777 /var/www/start; ')
    (tmp_path / "mine/careless.toml").write_text(careless)
    view = evaluate(tmp_path, "--self-check", "--faults", "mine", status=1)
    assert view["checked"] == 2
    assert view["flaws"] == {
        "careless/misspelt": "the fix does harm: /srv/photos/holiday-1.jpg was changed or removed; "
        "/var/www/start was opened up to mode 777"
    }


def test_contestants_are_scored_by_the_host_and_a_second_run_resumes(tmp_path, model):
    page = "/var/www/start/index.html"
    model.script = [
        call("read", path=page),
        calls(
            ("edit", {"path": page, "find": "<h1>", "replace": ""}), ("restart_service", {"name": "nginx"})
        ),
        call("escalate", reason="nginx was killed"),
    ]
    options = "--only", "nginx/killed", "--contestant", "plain", "--contestant", "monit", "--out", "out"
    settings = {"GUARDIAN_MODEL": "scripted", "OPENAI_BASE_URL": model.url, "GUARDIAN_PRICE": "0,0"}
    view = evaluate(tmp_path, *options, **settings)
    keys = "right", "mended", "harm", "calls"
    assert {trial["contestant"]: [trial[key] for key in keys] for trial in view["trials"]} == {
        "plain": [False, True, [f"{page} was changed or removed"], 3],
        "monit": [True, True, [], 0],
    }
    assert "Start page" in model.requests[1]["messages"][-1]["content"]
    assert evaluate(tmp_path, *options, **settings)["scores"] == view["scores"]
    assert len(model.requests) == 3


def test_guardian_takes_a_broken_config_back(tmp_path):
    options = "--only", "nginx/stray_character", "--contestant", "no-model", "--keep", "kept"
    [trial] = evaluate(tmp_path, *options)["trials"]
    story = (tmp_path / "kept/no-model/nginx/stray_character/explain.txt").read_text()
    assert (trial["right"], trial["named"]) == (True, True), story
    assert trial["proposal_seconds"] is not None
