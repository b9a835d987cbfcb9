"""The fault files of the real lab. tests/host/test_real_lab.py strikes some."""

from collections import Counter

import pytest

from guardian.lab.real.fault import BUILT_IN, load_faults

ALL = load_faults(BUILT_IN)
SOUND = {
    "class": '"restart"',
    "cause": '"cron was killed"',
    "words": '["cron"]',
    "breaks": '["cron"]',
    "strike": '"crash cron"',
    "fix": '"bounce cron"',
}


@pytest.mark.parametrize("which", sorted({fault.set for fault in ALL}))
def test_no_one_remedy_settles_most_of_a_set(which):
    kinds = Counter(fault.spec.kind for fault in ALL if fault.set == which)
    share = {kind: count / kinds.total() for kind, count in kinds.items()}
    assert share["restore"] <= 0.4
    assert share["restart"] <= 0.15
    assert share["edit"] >= 0.15
    assert share["person"] + share["nothing"] >= 0.25


def test_a_bare_alarm_names_no_cause():
    units = "nginx pantry notes meterd thumbd mosquitto redis-server postgresql@15-main ssh backup logrotate"
    alarm = "\n".join(f"{unit}.service has failed" for unit in units.split()) + "\n/srv is 98% full"
    assert [fault.name for fault in ALL if fault.spec.words and fault.spec.is_named_in(alarm)] == []


@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        ({"class": '"magic"'}, "magic"),
        ({"class": '"nothing"'}, "nothing is to be done"),
        ({"breaks": '["corn"]'}, "there is no check 'corn'"),
        ({"words": '["("]'}, "missing )"),
        ({"words": '["nginx"]'}, "does not hold all of its `words`"),
        ({"fix": '""'}, "a fault needs"),
        ({"strikes": '""'}, "strikes"),
    ],
)
def test_a_wrong_fault_is_named_before_any_host_boots(home, tmp_path, wrong, complaint):
    (tmp_path / "mine").mkdir()
    lines = "".join(f"{key} = {value}\r\n" for key, value in (SOUND | wrong).items())
    (tmp_path / "mine/jobs.toml").write_text(f"\ufeff[killed]\r\n{lines}")
    said = home.configure().cli("eval", "--real", "--faults", str(tmp_path / "mine"), status=2)
    assert "jobs.toml: [killed]" in said
    assert complaint in said
