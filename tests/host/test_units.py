"""The systemd sensor, under the installed unit. Each test stages many things at once, to save time."""

from guardian.lab.host.guest import STATE
from tests.host.services import SERVER, SLEEP, add, add_timer, expect, readings

CONFIG = """
tick = "1s"
[discover]
for = "0s"
ignore = ["mount:*", "host:*", "disk:*", "site:*", "cert:*"]
"""
IMPATIENT = '[sensor.units]\ntype = "systemd"\nstuck_after = "2s"\n'
WHILE_BROKEN = "ExecStart=/bin/sh -c 'until test -e /srv/broken; do sleep 0.2; done; %s'"


def alarms(guest):
    return [event["text"] for event in guest.events("opened", "joined", "sensor_down")]


def test_each_fault_is_noticed_and_ends_when_it_is_mended(guest):
    host = guest.host
    host.write("/srv/server.py", SERVER)
    add(host, "fails", WHILE_BROKEN % "exit 3")
    add(host, "loops", WHILE_BROKEN % "sleep 1; exit 4" + "\nRestart=always\nRestartSec=1")
    add(host, "quits", WHILE_BROKEN % "sleep 5" + "\nRestart=on-failure")
    add(host, "frozen", SLEEP)
    add(host, "deaf", "ExecStart=/usr/bin/python3 /srv/server.py 7001 /srv/broken")
    add(host, "unready", f"Type=notify\nTimeoutStartSec=infinity\n{SLEEP}")
    add(host, "lingers", f"TimeoutStopSec=infinity\nKillSignal=SIGCONT\n{SLEEP}")
    add(host, "watched", f"WatchdogSec=1\n{SLEEP}")
    add(
        host,
        "noisy",
        WHILE_BROKEN % "while sleep 1; do echo ERROR login as password=Zq81hunter2x refused; done",
    )
    add(host, "base", "Type=oneshot\nExecStart=/bin/test ! -e /srv/broken")
    add(host, "needy", SLEEP, "Requires=base.service\nAfter=base.service")
    add(host, "mine", WHILE_BROKEN % "exit 5", account="lab")
    add_timer(host, "backup", "OnCalendar=*:*:0/2", "ExecStart=/bin/test ! -e /srv/broken")
    add_timer(
        host, "endless", "OnActiveSec=1\nOnUnitActiveSec=2", WHILE_BROKEN.replace("until", "while") % "true"
    )
    add_timer(host, "never", "OnUnitActiveSec=1h", "ExecStart=/bin/true")
    guest.start(CONFIG + IMPATIENT)
    expect(guest, False, nginx="running")

    # All of these come after Guardian, and so does the user's systemd.
    host.run("loginctl enable-linger lab; systemctl start fails loops quits frozen deaf lingers noisy")
    host.run("systemctl start backup.timer endless.timer")
    host.run("systemctl --user start mine", "lab")
    expect(guest, False, deaf="running", backup="finished", endless="finished", **{"lab/mine": "running"})
    assert alarms(guest) == []

    host.run("""
        touch /srv/broken
        systemctl kill --signal=STOP frozen
        systemctl start --no-block unready watched needy never.timer
        systemctl stop --no-block lingers
        kill $(cat /run/nginx.pid)
        sleep 0.3; socat -u /dev/null TCP:127.0.0.1:7001
    """)
    hung = dict.fromkeys(["frozen", "deaf", "unready", "lingers", "watched"], "hung")
    failed = dict.fromkeys(["fails", "backup", "base", "lab/mine"], "failed")
    others = {"loops": "crash-looping", "noisy": "logging errors", "needy": "blocked"}
    missed = {"endless_timer": "missed", "never_timer": "missed"}
    expect(guest, True, quits="died", nginx="died", **hung, **failed, **others, **missed)
    said = host.run("cat /var/lib/guardian/journal/*") + guest.run("status --json")
    assert "fails.service has failed with status 3" in said
    assert "loops.service keeps crashing with status 4" in said
    assert "ERROR login as password=" in said and "Zq81hunter2x" not in said

    host.run("systemctl try-restart nginx fails")  # as an upgrade does; it neither starts nor stops them
    host.run(f"systemctl stop guardian; rm {STATE}/live.json; systemctl start guardian")
    expect(
        guest,
        True,
        nginx="died",
        quits="died",
        needy="blocked",
        loops="crash-looping",
        noisy="logging errors",
        **hung,
    )
    assert not [event["text"] for event in guest.events("closed")]

    host.run("""
        rm /srv/broken
        systemctl kill --signal=CONT frozen
        systemctl restart fails deaf noisy needy
        systemctl stop quits nginx unready
        systemctl reset-failed watched
    """)
    running = dict.fromkeys(["fails", "loops", "frozen", "deaf", "noisy", "needy"], "running")
    stopped = dict.fromkeys(["quits", "nginx", "unready", "watched"], "stopped")
    expect(guest, False, backup="finished", **running, **stopped)


def test_what_an_owner_or_the_system_does_on_purpose_is_no_fault(guest):
    host = guest.host
    add(host, "healed", f"{SLEEP}\nRestart=on-failure")
    add(host, "sloppy", "ExecStart=/bin/sh -c 'trap \"exit 143\" TERM; while sleep 0.1; do :; done'")
    add(host, "script", "ExecStart=/bin/sleep 1")
    add(host, "goes", SLEEP)
    add(host, "mine", SLEEP, account="lab")
    add_timer(host, "backup", "OnCalendar=*:*:0/2", "ExecStart=/bin/true")
    host.run("loginctl enable-linger lab; systemctl enable --now healed sloppy script goes backup.timer")
    host.run("systemctl --user enable --now mine", "lab")
    guest.start(CONFIG)
    expect(guest, False, healed="running", goes="running", **{"lab/mine": "running"})

    host.run("""
        systemctl kill --signal=KILL healed
        for n in 1 2 3; do systemctl restart sloppy nginx; systemctl reload nginx; done
        logrotate --force /etc/logrotate.conf
        systemd-run --wait true; systemd-run --wait --property=Type=oneshot true
        systemctl disable --now goes; rm /etc/systemd/system/goes.service; systemctl daemon-reload
        systemctl daemon-reexec
        systemctl stop sloppy redis-server
    """)
    host.run("systemctl --user stop mine", "lab")
    stopped = dict.fromkeys(["sloppy", "redis-server", "lab/mine"], "stopped")
    expect(guest, False, healed="running", script="finished", **stopped)
    guest.wait(lambda: not {"goes.service", "guardian.service"} & readings(guest).keys())

    host.run(
        f"systemctl stop guardian; rm {STATE}/live.json; systemctl stop mosquitto; systemctl start guardian"
    )
    expect(guest, False, mosquitto="stopped", **stopped)

    host.reboot()
    expect(guest, False, **dict.fromkeys([*stopped, "mosquitto", "nginx"], "running"))
    assert alarms(guest) == []
