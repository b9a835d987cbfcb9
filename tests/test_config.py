import pytest

from guardian.config.loading import load
from guardian.config.locate import ConfigError
from guardian.parts import Parts
from state.clock import Clock
from tests.home import HEAT

LOG = '[sensor.app]\ntype = "log"\npath = "app.log"\n[rule.errors]\nwatch = "app"\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (HEAT + "abve = 3", 'rule.hot.abve: unknown key; did you mean "above"?'),
        (HEAT + 'actions = ["coll"]', 'rule.hot.actions: there is no action "coll"; did you mean "cool"?'),
        (
            HEAT.replace("heat.value", "heat.valu"),
            'rule.hot.watch: there is no sensor or reading "heat.valu"; did',
        ),
        (
            HEAT.replace('"command"', '"comand"'),
            "sensor.heat.type: 'comand' is not valid; did you mean \"command\"?",
        ),
        (HEAT.replace('"auto"', '"atuo"'), "action.cool.gate: 'atuo' is not valid; did you mean \"auto\"?"),
        (HEAT + "for = 5", "rule.hot.for: 5 is not a duration"),
        (HEAT + "clear = 90", "rule.hot.clear: must not be higher than above (80)"),
        (HEAT + "below = 3", "rule.hot.below: cannot go with above"),
        (HEAT.replace("80", '"hot"'), "rule.hot.above: expected a number, got text"),
        (HEAT.replace("80", "nan"), "rule.hot.above: expected a finite number"),
        (HEAT.replace("above = 80", ""), "rule.hot: needs above, below, equals or not_equals"),
        (HEAT + 'actions = "cool"\nfix = { action = "cool", x = 1 }', "rule.hot.fix: unknown argument 'x'"),
        (HEAT + 'during = "late"', "rule.hot.during: expected a span"),
        (HEAT + 'verify = "cold"', "rule.hot.verify: there is no rule on a reading"),
        (HEAT + 'match = "x"', "rule.hot.match: heat.value is not a log"),
        (LOG, "rule.errors.match: is missing"),
        (LOG + "match = '(a)\\1'", "errors"),
        (LOG + 'match = "\\d"', "put patterns and Windows paths in 'single quotes'"),
        ('[sensor.rack]\ntype = "mqtt"\ntopic = "t"', "sensor.rack: needs a broker"),
        ("[limit]\ndaily_usd = 1", 'limit: unknown key; did you mean "limits"?'),
        ("[limits]\ndaily_usd = -1", "limits.daily_usd: expected an amount of 0 or more"),
        ('timezone = "Europe/Berln"', 'did you mean "Europe/Berlin"?'),
        ('[[model]]\nname = "m"\nextra = { n = 5 }', "model[0].extra.n: Guardian sets this itself"),
        (
            '[[model]]\nname = "m"\napi_key = { env = "NOT_SET" }',
            "the environment variable NOT_SET is not set",
        ),
        ('[[model]]\nname = "m"\n[goal.g]\ntext = "t"\ncron = "daily"', "goal.g.cron:"),
    ],
)
def test_a_wrong_config_names_the_file_the_key_and_the_remedy(home, text, said):
    home.configure(text)
    with pytest.raises(ConfigError) as caught:
        Parts(load(home.config), Clock())
    assert str(caught.value).startswith(f"{home.config}: ")
    assert said in str(caught.value)


def test_a_wrong_config_exits_with_status_2(home):
    assert 'did you mean "above"' in home.configure(HEAT + "abve = 3").cli("run", status=2)


def test_a_config_saved_on_windows_reads_the_same(home):
    clean = load(home.configure(HEAT).config)
    text = (
        home.config.read_text()
        .replace("\n", " \r\n\r\n")
        .replace("gate =", "Gate =")
        .replace('"auto"', '"AUTO"')
    )
    home.config.write_bytes(text.encode("utf-8-sig"))
    saved = load(home.config)
    assert (saved.actions, saved.sensors, saved.file.rule) == (clean.actions, clean.sensors, clean.file.rule)
    home.config.write_bytes(text.encode("utf-16"))
    with pytest.raises(ConfigError, match="save the file as UTF-8"):
        load(home.config)


def test_secrets_come_from_the_environment_a_file_or_a_credential(home, monkeypatch):
    monkeypatch.setenv("FIRST", "from-the-environment")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(home.folder / "credentials"))
    home.write("key.txt", "\ufefffrom-a-file\r\n")
    home.write("credentials/third", "from-systemd")
    sources = 'env = "FIRST"', 'file = "key.txt"', 'credential = "third"'
    config = load(
        home.configure(*(f'[[model]]\nname = "m"\napi_key = {{ {each} }}' for each in sources)).config
    )
    assert [model.api_key for model in config.file.model] == [
        "from-the-environment",
        "from-a-file",
        "from-systemd",
    ]
