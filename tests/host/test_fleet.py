"""A real service is broken on one host, and mended by one tap on the phone that another host holds."""

from guardian.lab.host.guest import STATE, guest_host
from machine.known.good import FOLDER
from tests.fleets import code_in
from tests.screens import shown_on

pytest_plugins = ["tests.ntfy"]

CONF = "/etc/nginx/nginx.conf"
PORT = 11883  # of the broker, as the hosts see it


def test_a_broken_config_is_mended_across_two_hosts_and_a_broker(guest, mosquitto, private_ntfy, telegram):
    broker, apps, host = mosquitto(), {"ntfy": private_ntfy, "Telegram": telegram}, guest.host
    mqtt = f'[mqtt]\nurl = "mqtt://127.0.0.1:{PORT}"\n'
    with guest_host() as head:
        for each in head, guest:
            each.host.lend_port(broker.port, PORT)
        for app in apps.values():
            head.host.lend_port(app.port)
        head.start(f'name = "attic"\n{mqtt}{private_ntfy.table}{telegram.table}')
        guest.start(f'name = "shed"\nprobation = "0s"\n[discover]\nfor = "1s"\n{mqtt}')
        guest.run(f"fleet join {code_in(head.run('fleet invite'))}")
        guest.see("reloaded")
        guest.wait(lambda: list(host.path(f"{STATE}/{FOLDER}").glob("services/*nginx*/good.json")))
        good = host.run(f"cat {CONF}")

        def break_and_mend(times, name, app):
            host.run(f"sed -i '1i wroker_processes {times};' {CONF}; systemctl restart nginx", status=None)
            asked = guest.wait(lambda: shown_on(app, f"-wroker_processes {times};", "Approve"))
            print(asked.text, shown := head.run("fleet show shed"))  # shown if it fails
            assert "shed: approval needed: nginx.service" in asked.text and "Cause: " in asked.text
            assert f"-wroker_processes {times};" in shown
            broker.stop()
            app.tap(asked.buttons["Approve"])
            broker.start()
            guest.see("verified", times)
            assert guest.events("approved")[-1]["by"].endswith(f"through {name}, from attic")
            assert host.run(f"cat {CONF}") == good and "nginx" in host.run("curl -sf http://localhost/")
            guest.wait(lambda: all(is_mended(each, times) for each in apps.values()))

        for times, (name, app) in enumerate(apps.items(), 1):
            break_and_mend(times, name, app)


def is_mended(app, times):
    return ["fixed: " in each.text for each in app.screen() if "nginx" in each.text] == [True] * times
