"""`include`, `guardian check` and `guardian reload`."""

import tomllib

import pytest

from guardian.config.loading import load
from guardian.config.locate import ConfigError
from guardian.setup.needs import needs_of
from tests.home import HEAT, LOG

INCLUDE = 'include = "conf.d"'
WIPE = (
    '[action.wipe]\ntype = "command"\nargv = ["touch", "{name}"]\nparameters = { name = "conf.d/x.toml" }\n'
)


def test_check_reads_every_file_and_calls_nothing(home):
    home.write(
        "conf.d/heat.TOML", "\ufeff" + HEAT.replace('"cat", "heat"', '"touch", "ran"').replace("\n", "\r\n")
    )
    home.write("conf.d/.#heat.toml", "an editor's draft")
    home.write("conf.d/heat.toml.bak", HEAT)
    home.configure(LOG, '[heartbeat]\nurl = { env = "NOT_SET" }', top=INCLUDE)
    said = home.cli("check")
    assert "is valid: 2 sensors, 2 rules, 2 actions, with 1 included file." in said
    assert "heartbeat.url: the environment variable NOT_SET is not set" in said
    assert sorted(each.name for each in home.folder.iterdir()) == ["conf.d", "guardian.toml"]
    assert home.folder / "conf.d" in needs_of(home.config).reads


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (LOG, "sensor.app: is already defined in"),
        ('tick = "1s"', "tick: is already defined in"),
        ('state_dir = "x"', "state_dir: can only be set in"),
        ("[rule", "Expected"),
        ('[rule.b]\nwatch = "app"\nmatc = "x"', "rule.b.matc: unknown key"),
        ('[rule.b]\nwatch = "ap"\nmatch = "x"', 'rule.b.watch: there is no sensor or reading "ap"'),
        ('[rule.b]\nwatch = "app"\nabsent_for = "1h"', "rule.b.match: is missing"),
        ('[rule.b]\nwatch = "app"\nmatch = "x"\nfix = "nil"', 'rule.b.fix.action: there is no action "nil"'),
        (
            '[rule.b]\nwatch = "app"\nmatch = "x"\ndepends_on = "b"',
            "rule.b.depends_on: there is no other rule",
        ),
        (
            '[action.a]\ntype = "command"\nargv = ["echo", "{key}"]\n'
            '[rule.b]\nwatch = "app"\nmatch = "x"\nfix = "a"',
            'rule.b: the action "a" has {key}',
        ),
    ],
)
def test_an_error_names_its_file(home, text, error):
    home.write("conf.d/b.toml", text)
    home.configure(LOG, top=INCLUDE)
    with pytest.raises(ConfigError) as raised:
        needs_of(home.config)
    assert str(raised.value).startswith(f"{home.folder}/conf.d/b.toml: {error}")


def test_no_action_reaches_an_included_folder(home):
    home.write("conf.d/wipe.toml", WIPE)
    home.write("heat", 90)
    home.configure(HEAT + 'fix = { action = "wipe", name = "conf.d/x.toml" }', top=INCLUDE).simulate()
    assert "names Guardian's own files" in home.see("refused")["text"]


def test_the_built_in_tables_can_be_pasted_as_they_are(home):
    home.configure('[discover]\nfor = "45s"')
    before, printed = load(home.config), home.cli("check", "--built-in")
    assert tomllib.loads(printed)["rule"].keys() == before.file.rule.keys()
    after = load(home.configure('[discover]\nfor = "45s"', printed).config)
    assert (after.file, after.built_in) == (before.file, before.built_in)
    assert "is valid" in home.cli("check")


def test_reload_says_what_changed_or_why_it_was_refused(home):
    home.write("heat", 20)
    home.configure(HEAT, probation="48h")
    assert "is not running" in home.cli("reload", status=1)
    home.start()
    assert "Nothing in it has changed" in home.cli("reload")
    home.configure(HEAT.replace("80", "70").replace("echo vent", "echo secret"), LOG, probation="48h")
    assert home.cli("reload").splitlines()[1:] == [
        "  added sensor.app",
        "  changed rule.hot: above",
        "  added rule.errors",
        "  changed action.vent: argv",
        "New or widened: vent: a dry run for 48h more, or until `guardian arm`.",
    ]
    home.configure(HEAT + "abov = 1")
    assert "the old config goes on" in (said := home.cli("reload", status=2))
    assert 'rule.hot.abov: unknown key; did you mean "above"?' in said
    assert home.status()["running"]
