"""The quiet hour: a healthy home lab goes through all that is no fault, and Guardian must raise nothing.

sudo .venv/bin/python -m bench.quiet
"""

import argparse
import itertools
import sys
import threading
import time
from collections import Counter

from bench.model_server import Server, model_server
from guardian.lab.host.guest import CONFIG, STATE, Guest, guest_host
from guardian.lab.real.fault import FaultSpec
from guardian.lab.real.home_lab import HERE, HomeLab
from state.events import Event, kind_of

MODEL_PORT = 18400
SETTLE = 45  # seconds in which a fault that lasts the default `for` would open an incident

# Builds and installs the next version of a package whose scripts treat its service as Debian's do.
UPGRADE = r"""
version=$(( $(dpkg-query --show --showformat='${Version}' greeter 2> /dev/null || echo 0) + 1 ))
cd "$(mktemp -d)"; mkdir -p p/{DEBIAN,etc,lib/systemd/system}
printf '%s\n' 'Package: greeter' "Version: $version" 'Architecture: all' 'Maintainer: none' \
    'Description: Greets' > p/DEBIAN/control
echo /etc/greeter.conf > p/DEBIAN/conffiles
echo "GREETING=hello-$version" > p/etc/greeter.conf
program p/usr/bin/greeter <<< $'#!/bin/sh\nexec socat TCP-LISTEN:8099,fork,reuseaddr "EXEC:echo $GREETING"'
printf '%s\n' '[Unit]' "Description=Greeter $version" '[Service]' EnvironmentFile=/etc/greeter.conf \
    ExecStart=/usr/bin/greeter '[Install]' WantedBy=multi-user.target > p/lib/systemd/system/greeter.service
program p/DEBIAN/prerm <<< $'#!/bin/sh\nsystemctl stop greeter'
program p/DEBIAN/postinst <<< $'#!/bin/sh\nsleep 5; systemctl daemon-reload; systemctl enable --now greeter'
dpkg-deb --build p greeter.deb
dpkg --install greeter.deb
"""
PREPARE = f"""
{UPGRADE}
swap /opt/wiki/docker-compose.yml 'restart: on-failure:2' 'restart: always'
swap /opt/wiki/docker-compose.yml 'search/start.sh' $'search/start.sh\\n    restart: always'
compose up --detach
podman run --detach --name spare --restart always --network host localhost/busybox sleep 1000000
"""
VISIT = f"setsid python3 -I -S {HERE}/inside.py visit &> /dev/null &"
ONE_SHOT = "--network host localhost/busybox"
REBOOT = "a reboot"
# Each is followed by a pause, so what the owner stops stays down for longer than a fault must last.
EVENTS = {
    "a package upgrade": UPGRADE + "systemctl daemon-reexec",
    "log rotation": "logrotate --force /etc/logrotate.conf; systemctl start logrotate; journalctl --rotate",
    "clean restarts": 'systemctl restart nginx redis-server mosquitto "$PG_UNIT" pantry notes',
    "compose up": "compose up --detach --force-recreate",
    "one-shot containers and units": f"""
        podman run --rm {ONE_SHOT} true; podman run {ONE_SHOT} echo done
        systemd-run --wait true
    """,
    "the owner's stop": "systemctl stop thumbd; as_lab systemctl --user stop feeds; podman stop -t 1 spare",
    "Guardian's restart": "systemctl restart guardian",
    "the owner's start": "systemctl start thumbd; as_lab systemctl --user start feeds; podman start spare",
    "reloads and a backup": 'systemctl reload nginx "$PG_UNIT" mosquitto; systemctl start backup',
    "a crash that systemd heals": "crash pantry",
    "compose down and up": "compose down; compose up --detach",
    REBOOT: "",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.quiet", description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=60, help="it does each event at least once")
    parser.add_argument("--pause", type=float, default=SETTLE, help="seconds after each event")
    args = parser.parse_args()
    with model_server() as server, guest_host() as guest:
        lab = HomeLab(guest, FaultSpec(kind="nothing", cause="", prepare=PREPARE), threading.Event())
        lab.build()
        _install(guest, server)
        began = time.monotonic()
        done = _live(lab, began + 60 * args.minutes, args.pause)
        time.sleep(max(0, SETTLE - args.pause))
        minutes, alarms, calls = (time.monotonic() - began) / 60, _alarms(guest), server.calls.total()
        subjects, failing = len(guest.status()["subjects"]), lab.failing(with_own=False)
        _prove_awake(lab)
    print(*(f"{times} x {event}" for event, times in done.items()), sep="\n")
    print(f"{minutes:.0f} minutes, {subjects} subjects, {len(alarms)} alarms, {calls} model calls.")
    if failing:
        print(f"The home lab itself was not well at the end: {', '.join(sorted(failing))}")
    return int(bool(alarms or calls or failing))


def _install(guest: Guest, server: Server) -> None:
    """With the config that `init` writes, a model, and the state where the guest looks for it."""
    guest.host.lend_port(server.server_port, MODEL_PORT)
    guest.run("init")
    model = server.table("steady").replace(server.address, f"127.0.0.1:{MODEL_PORT}")
    written = guest.host.run(f"grep -v ^state_dir {CONFIG}")
    guest.start(f"{written}\n{model}")
    guest.wait(lambda: guest.host.run(f"grep -s unit:nginx.service {STATE}/live.json || true"))


def _live(lab: HomeLab, until: float, pause: float) -> Counter[str]:
    done, told = Counter[str](), 0
    for event, script in itertools.cycle(EVENTS.items()):
        if time.monotonic() > until and len(done) == len(EVENTS):
            break
        print(f"{time.strftime('%H:%M:%S')} {event}", flush=True)
        if event == REBOOT:
            lab.guest.host.reboot()
        lab.run(VISIT if event == REBOOT else script)
        done[event] += 1
        time.sleep(pause)
        for alarm in (alarms := _alarms(lab.guest))[told:]:
            print(f"  ALARM {alarm['kind']}: {alarm.get('rule', '')} {alarm['text']}", flush=True)
        told = len(alarms)
    return done


def _alarms(guest: Guest) -> list[Event]:
    return [event for event in guest.events() if kind_of(event).is_trouble or event["kind"] == "joined"]


def _prove_awake(lab: HomeLab) -> None:
    """Silence counts only if a real fault would have been heard."""
    lab.run("systemctl start greeter; crash greeter")
    lab.guest.wait(lambda: any("greeter" in event["text"] for event in lab.guest.events("opened")))


if __name__ == "__main__":
    sys.exit(main())
