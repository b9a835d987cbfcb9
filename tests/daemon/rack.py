"""A daemon that watches a hot rack, on a clock that the test pushes."""

from tests.home import HEAT

BOTH = 'actions = ["cool", "vent"]\n'
FIX = BOTH + 'fix = { action = "cool" }\n'
CONFIRMED = HEAT.replace('"auto"', '"confirm"')
SETTING = """
[action.edit]
type = "patch"
root = "etc"
[rule.setting]
watch = "heat.value"
below = 10
actions = ["edit"]
fix = { action = "edit", path = "app.ini", find = "heater=off", replace = "heater=on" }
"""


def start(home, *tables, heat=90, **top):
    home.write("heat", heat)
    home.append("app.log")
    return home.configure(*tables, **top).simulate()


def cycle(home, times):
    """The problem comes and is fixed."""
    for _ in range(times):
        acted, closed = len(home.events("acted")), len(home.events("closed"))
        home.write("heat", 90)
        home.see("acted", acted + 1)
        home.write("heat", 50)
        home.see("closed", closed + 1)
