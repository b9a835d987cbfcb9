"""Small services for a test host, and what Guardian says of them."""

import json

from guardian.lab.host.guest import STATE

SLEEP = "ExecStart=/bin/sleep infinity"
# It serves one connection after another, until the file that it is given exists.
SERVER = """
import os, socket, sys, time
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
server.settimeout(0.1)
while not os.path.exists(sys.argv[2]):
    try:
        server.accept()[0].close()
    except TimeoutError:
        pass
time.sleep(1000)
"""


def add(host, name, service, unit="", account="root"):
    """Writes an enabled service. The caller starts it."""
    text = f"[Unit]\n{unit}\n[Service]\n{service}\n[Install]\nWantedBy=default.target\n"
    folder = "/etc/systemd/system" if account == "root" else ".config/systemd/user"
    host.write(f"{folder}/{name}.service", text, account)


def add_timer(host, name, timer, service):
    host.write(
        f"/etc/systemd/system/{name}.service",
        f"[Unit]\nStartLimitIntervalSec=0\n[Service]\nType=oneshot\n{service}\n",
    )
    text = f"[Timer]\nAccuracySec=100ms\n{timer}\n[Install]\nWantedBy=timers.target\n"
    host.write(f"/etc/systemd/system/{name}.timer", text)


def readings(guest):
    """By key, the readings of units; where there are two, the one that is a fault."""
    live = json.loads(
        guest.host.run(f"cat {STATE}/live.json 2>/dev/null || true") or "{}"
    )  # far cheaper than `status`
    found = [each for each in live.get("readings", ()) if each.get("subject", "").startswith("unit:")]
    return {each["key"]: each for each in sorted(found, key=lambda each: each["value"] is True)}


def expect(guest, value, **states):
    """Waits until each is in that state. `app` stands for app.service, and `app_timer` for app.timer."""
    wanted = {
        name.replace("_timer", ".timer") if name.endswith("_timer") else f"{name}.service": (value, state)
        for name, state in states.items()
    }
    seen = {}

    def has_come():
        now = readings(guest)
        seen.update({key: key in now and (now[key]["value"], now[key]["state"]) for key in wanted})
        return seen == wanted

    try:
        guest.wait(has_come, 60)
    finally:
        assert seen == wanted, {key: seen.get(key) for key in wanted if seen.get(key) != wanted[key]}
