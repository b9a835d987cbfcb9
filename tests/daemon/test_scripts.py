"""An edit of a script that Guardian itself runs waits for a person."""

import json
import os

import pytest

from guardian.act import scripts
from guardian.load import load
from tests.daemon.edits import edit
from tests.home import model_table
from tests.models import say

GOAL = """
[action.edit]
type = "patch"
root = "site"
gate = "auto"

[goal.typos]
text = "Fix spelling mistakes."
every = "1h"
actions = ["edit"]
check = ["sh", "site/check"]
"""
FILES = {
    "lint.py": "pass\n",
    "run": "#!/bin/sh\n",
    "plain": "true\n",
    "app.conf": "a\n",
    "my job.sh": "true\n",
}


def test_a_goal_may_mend_the_site_but_not_its_own_check(home, model):
    home.write("site/check", "! grep -q teh site/page.md\n")
    home.write("site/page.md", "teh wrld\n")
    model.script = [
        edit("page.md", "wrld", "world"),
        edit("check", "! grep", "touch ran; grep"),
        say("Done."),
    ]
    pending = home.configure(model_table(model), GOAL).simulate().see("pending")
    assert pending["objection"] == "the gate: check is a script that a command in the config names"
    assert (home.folder / "site/page.md").read_text() == "teh world\n"
    assert (home.folder / "site/check").read_text() == "! grep -q teh site/page.md\n"
    assert home.order("approve", pending["change"]).ok
    assert (home.folder / "site/check").read_text().startswith("touch ran")


def test_an_edit_that_waited_is_judged_by_the_config_as_it_is_then(home, model):
    home.write("site/job.sh", "echo teh\n")
    plain = GOAL.partition("check =")[0]
    home.configure(model_table(model), plain.replace('"auto"', '"auto"\ncooldown = "10m"'))
    model.script = [edit("job.sh", "echo", "printf"), edit("job.sh", "teh", "the"), say("Done.")]
    home.simulate().see("deferred")
    home.configure(model_table(model), plain, '[sensor.job]\ntype = "command"\nargv = ["sh", "site/job.sh"]')
    assert "job.sh is a script" in home.simulate().see("pending")["objection"]
    assert (home.folder / "site/job.sh").read_text() == "printf teh\n"


def run_by(home, table):
    for name, text in FILES.items():
        home.write(f"site/{name}", text)
    (home.folder / "site/run").chmod(0o755)
    (home.folder / "alias").symlink_to("site/run")
    config = load(home.configure(table).config)
    return {name for name in FILES if scripts.objection(config, "edit", [home.folder / "site" / name])}


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["./site/run"], {"run"}),
        (["run"], {"run"}),
        (["./alias"], {"run"}),
        (["sh", "-c", "cd site && ./run; source ~/site/plain"], {"run", "plain"}),
        (["sh", "-c", "for each in site/*.sh; do $each; done"], {"my job.sh"}),
        (["pytest", "--plugin=site/lint.py"], {"lint.py"}),
        (["sh", "{path}"], set(FILES)),
        (["{path}", "--self-test"], set(FILES)),
        (["sh", "-n", "{path}"], set()),
        (["/bin/bash", "-e", "site/plain"], {"plain"}),
        (["sh", "site/my job.sh"], {"my job.sh"}),
        (["uv", "run", "site/lint.py"], {"lint.py", "run"}),
        (["sh", "-c", "sh site/plain && python3 'site/lint.py'; cat site/app.conf"], {"plain", "lint.py"}),
        (["jq", ".", "{path}"], set()),
        (["nginx", "-t", "-c", "site/app.conf"], set()),
        (["codespell", "site", "site/plain"], set()),
        (["python3", "-m", "py_compile", "{path}"], set()),
    ],
)
def test_a_script_is_told_from_a_file_that_a_command_only_reads(home, monkeypatch, argv, expected):
    monkeypatch.setenv("PATH", f"{home.folder}/site:{os.environ['PATH']}")
    assert run_by(home, f'[action.edit]\ntype = "patch"\nroot = "."\ncheck = {json.dumps(argv)}') == expected


@pytest.mark.parametrize(
    "table",
    [
        '[sensor.a]\ntype = "command"\nargv = ["./run"]\ncwd = "site"',
        '[action.a]\ntype = "command"\nargv = ["true"]\nundo = ["site/run"]',
        '[action.a]\ntype = "command"\nargv = ["site/r{end}"]\nparameters = { end = ["un"] }',
        '[action.a]\ntype = "command"\nargv = ["sh", "{path}"]\nparameters = { path = ["site/run", "b"] }',
        '[action.a]\ntype = "patch"\nroot = "."\nafter = ["site/run"]',
    ],
)
def test_every_kind_of_command_counts(home, table):
    assert run_by(home, f'[action.edit]\ntype = "patch"\nroot = "."\n{table}') == {"run"}
