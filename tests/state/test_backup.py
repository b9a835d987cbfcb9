"""`guardian backup`, and the way back."""

import shutil
import zipfile

import pytest

from state.queries import NotFound
from tests.home import HEAT, model_table
from tests.models import say

FIX = 'actions = ["cool"]\nfix = { action = "cool" }'


def spent(home):
    budget = home.json("budget")
    return budget["calls_today"], budget["total_usd"]


@pytest.mark.parametrize("loss", ["nothing", "the state file", "all"])
def test_a_restore_keeps_what_was_spent_and_revives_no_approval(home, model, tmp_path, loss):
    model.script = lambda _: say("Fine.")
    home.write("heat", 91)
    home.configure(model_table(model), HEAT.replace('"auto"', '"confirm"'), FIX).simulate()
    old = home.see("pending")["change"]
    home.write("var/known-good/app/secret.copy", "hunter2")
    home.write("var/token", "old")
    home.cli("ask", "How is it?")
    before = spent(home)
    home.cli("backup", file := tmp_path / "copy.zip")
    assert file.stat().st_mode & 0o777 == 0o600
    assert not [name for name in zipfile.ZipFile(file).namelist() if "known-good" in name]
    home.cli("ask", "And now?")
    home.write("var/token", "new")
    home.order("pause")
    after = spent(home)
    home.end_simulation()

    if loss == "the state file":
        (home.state / "state.db").write_text("garbage")
    elif loss == "all":
        shutil.rmtree(home.state)
    for _ in range(2 if loss == "nothing" else 1):
        home.cli("backup", "--restore", file)
        assert spent(home) == (before if loss == "all" else after) != (0, 0)
    assert (home.state / "token").read_text() == ("old" if loss == "all" else "new")
    assert home.simulate().status()["paused"] == (loss == "nothing")
    with pytest.raises(NotFound, match="restored from a backup"):
        home.order("approve", old)
    numbers = [event["seq"] for event in home.events()]
    assert (numbers, home.kinds().count("opened")) == (sorted(set(numbers)), 1)


def test_bad_input_loses_nothing(home, tmp_path):
    home.write("heat", 50)
    home.configure(HEAT)
    assert "there is no state" in home.cli("backup", tmp_path, status=1)
    home.simulate()
    assert "stop it" in home.cli("backup", "--restore", "copy.zip", status=1)
    home.end_simulation()
    assert "is no backup" in home.cli("backup", home.config, status=1)
    home.cli("backup", tmp_path)
    (good,) = tmp_path.glob("guardian-*.zip")
    (tmp_path / "cut.zip").write_bytes(good.read_bytes()[:-100])
    with zipfile.ZipFile(tmp_path / "hollow.zip", "w") as hollow:
        hollow.writestr("guardian-backup.json", zipfile.ZipFile(good).read("guardian-backup.json"))
        hollow.writestr("state.db", "garbage" * 100)
    state = (home.state / "state.db").read_bytes()
    for name, why in (
        ("cut.zip", "damaged"),
        ("hollow.zip", "its state.db is damaged"),
        ("none", "No such file"),
    ):
        assert why in home.cli("backup", "--restore", tmp_path / name, status=1)
    assert (home.state / "state.db").read_bytes() == state
    assert not list(home.state.glob("*restor*"))


def test_a_restore_does_not_put_a_host_back_into_a_fleet_that_it_left(home, tmp_path):
    home.configure().simulate().end_simulation()
    for name in "fleet.json", "fleet.key":
        home.write(f"var/{name}", "{}")
    home.cli("backup", tmp_path / "copy.zip")
    for path in home.state.glob("fleet.*"):
        path.unlink()
    home.cli("backup", "--restore", tmp_path / "copy.zip")
    assert not list(home.state.glob("fleet.*"))
