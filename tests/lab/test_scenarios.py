import pytest

from guardian.config.locate import ConfigError
from guardian.lab.scenario import BUILT_IN, after, holds, load_scenarios
from guardian.lab.scores import wilson

ALL = load_scenarios(BUILT_IN, 1)


def kinds(which):
    return {each.name.partition("/")[0] for each in ALL if each.set == which}


def test_a_quarter_is_held_out_by_kind():
    assert len(ALL) == 56
    assert sum(each.set == "held-out" for each in ALL) == 14
    assert not kinds("tuning") & kinds("held-out")


def test_the_shares():
    hands_off = [each for each in ALL if each.fault.expect != "fix"]
    choices = [
        each
        for each in ALL
        if each.needs_model and all(len(rule["actions"]) > 1 for rule in each.lab.rule.values())
    ]
    assert len(hands_off) >= len(ALL) / 4
    assert sum(each.name.endswith("planted") for each in hands_off) >= 3
    assert len(choices) >= len(ALL) / 2
    assert any(each.fault.occurrences == 3 for each in ALL)
    assert all(bool(each.fault.answer) == (each.fault.expect == "fix") for each in ALL)


def test_a_seed_fixes_the_lab_and_others_vary_it():
    assert load_scenarios(BUILT_IN, 1) == ALL
    others = load_scenarios(BUILT_IN, 2)
    assert sum(one.lab != other.lab for one, other in zip(ALL, others, strict=True)) >= 40


def test_conditions_and_effects():
    assert after("a !b", frozenset("bc")) == {"a", "c"}
    assert holds("a !b | c", {"a"})
    assert holds("a !b | c", {"b", "c"})
    assert not holds("a !b | c", {"a", "b"})
    assert not holds("", {"a"})


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('files = { "../x" = "" }', "inside the lab"),
        ('action."a b" = { description = "" }', "a name has only"),
        ('action.a = { description = "", argv = ["true"] }', "argv"),
        ('start = "{{nobody}}"', "nobody"),
        ('fact.a = { file = "a", matches = "(" }', "missing \\)"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, text, complaint):
    (tmp_path / "mine.toml").write_text(f'well = "always"\nscenario = {{}}\nrule = {{}}\n{text}\n')
    with pytest.raises(ConfigError, match=f"mine.toml.*{complaint}"):
        load_scenarios(tmp_path, 1)


def test_wilson_agrees_with_its_defining_equation():
    for bound in wilson(9, 10):
        assert abs(0.9 - bound) / (bound * (1 - bound) / 10) ** 0.5 == pytest.approx(1.96, abs=1e-3)
    assert wilson(0, 5)[0] == pytest.approx(0)
