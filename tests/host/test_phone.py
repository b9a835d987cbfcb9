"""A real service is broken, and mended by one tap."""

from guardian.lab.host.guest import STATE
from machine.known.good import FOLDER
from tests.screens import shown_on

pytest_plugins = ["tests.ntfy"]

CONF = "/etc/nginx/nginx.conf"


def test_a_broken_config_is_mended_from_the_phone(guest, private_ntfy, telegram):
    host, apps = guest.host, {"ntfy": private_ntfy, "Telegram": telegram}
    for app in apps.values():
        host.lend_port(app.port)
    good = host.run(f"cat {CONF}")
    guest.start(f'probation = "0s"\n[discover]\nfor = "1s"\n{private_ntfy.table}{telegram.table}')
    guest.wait(lambda: list(host.path(f"{STATE}/{FOLDER}").glob("services/*nginx*/good.json")))

    def break_and_mend(times, name, app):
        host.run(f"sed -i '1i wroker_processes {times};' {CONF}; systemctl restart nginx", status=None)
        asked = guest.wait(lambda: shown_on(app, f"-wroker_processes {times};", "Approve"))
        print(asked.text)  # shown if it fails
        assert "approval needed: nginx.service" in asked.text and "Cause: " in asked.text and asked.rang
        app.tap(asked.buttons["Approve"])
        guest.see("verified", times)
        assert guest.events("approved")[-1]["by"].endswith(f"through {name}")
        assert host.run(f"cat {CONF}") == good and "nginx" in host.run("curl -sf http://localhost/")
        guest.wait(lambda: all(is_mended(each, times) for each in apps.values()))

    for times, (name, app) in enumerate(apps.items(), 1):
        break_and_mend(times, name, app)


def is_mended(app, times):
    """Each fault has left one message, whichever phone answered it."""
    about_it = [each for each in app.screen() if "nginx" in each.text]
    return len(about_it) == times and all(
        "fixed: " in each.text and "Undo" in each.buttons for each in about_it
    )
