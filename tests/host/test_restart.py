"""The remedy `restart`, under the installed unit. Each rule asks for one call of it, at a sign."""

from tests.host.services import SLEEP, add, add_timer

CONFIG = """
tick = "1s"
probation = "0s"
[sensor.sign]
type = "command"
argv = ["cat", "/srv/sign"]
every = "1s"
[action.restart]
type = "restart"
gate = "auto"
"""
UNASKED = {
    "limited": 'subject = "unit:limited.service", then = "container:web unit:lab/mine.service"',
    "reload": 'subject = "unit:nginx.service", how = "reload"',
    "transient": 'subject = "unit:passing.service"',
    "broken": 'subject = "unit:broken.service", then = "unit:cron.service"',
}
# With what the objection must say.
ASKED = {
    "ssh": ('subject = "unit:ssh.service"', "ssh.service is part of ssh"),
    "beneath": ('subject = "unit:base.service"', "nftables.service is part of the network"),
    "own": ('subject = "unit:guardian.service"', "is part of Guardian"),
    "job": ('subject = "unit:backup.service"', "backup.service may do its job again"),
    "stopped": ('subject = "unit:redis-server.service"', "redis-server.service was stopped on purpose"),
    "drawn": ('subject = "unit:client.service"', "mosquitto.service was stopped on purpose"),
    "ended": ('subject = "container:once"', "the container once was stopped on purpose"),
    "edited": ('subject = "unit:edited.service"', "edited.service was edited"),
}
REFUSED = {
    "target": ('subject = "unit:reboot.target"', "a unit's name must end in"),
    "absent": ('subject = "unit:nothing.service"', "systemd has no unit nothing.service"),
    "no_reload": ('subject = "unit:lab/mine.service", how = "reload"', "cannot reload"),
}


def rule(name, arguments):
    return f'[rule.{name}]\nwatch = "sign.value"\nabove = 0\nfix = {{ action = "restart", {arguments} }}\n'


def test_it_restarts_in_order_and_asks_before_what_is_risky(guest):
    host = guest.host
    mendable = "ExecStart=/bin/sh -c 'test -e /srv/mended && exec sleep infinity'"
    add(host, "limited", f"{mendable}\nRestart=always", "StartLimitIntervalSec=1h")
    add(host, "broken", "Type=notify\nExecStart=/bin/false")
    add(host, "base", SLEEP)
    add(host, "nftables", SLEEP, "Requires=base.service")
    add(host, "client", SLEEP, "Wants=mosquitto.service")
    add(host, "edited", SLEEP)
    add(host, "mine", SLEEP, account="lab")
    add_timer(host, "backup", "OnActiveSec=1h", "ExecStart=/bin/true")
    host.run("""
        echo 0 > /srv/sign; loginctl enable-linger lab; systemctl daemon-reload
        systemctl start limited nftables client edited; systemctl start broken || true
        systemd-run --unit=passing sh -c 'test -e /srv/mended && exec sleep infinity'
        systemctl stop redis-server mosquitto
        podman run --detach --name web --stop-timeout 0 --network host localhost/busybox sleep 1000
        podman run --name once --network host localhost/busybox true
    """)
    host.run("systemctl --user start mine", "lab")
    calls = UNASKED | {name: arguments for name, (arguments, _) in (ASKED | REFUSED).items()}
    guest.start(CONFIG + "".join(rule(*each) for each in calls.items()))
    guest.wait(lambda: "failed" in host.run("systemctl is-active limited", status=None))
    cron = host.run("systemctl show --value --property=InvocationID cron")

    host.run("echo '# Soon' >> /etc/systemd/system/edited.service; touch /srv/mended; echo 1 > /srv/sign")
    guest.see("acted", len(UNASKED))
    guest.see("pending", len(ASKED))

    acted = {event["rule"]: event["text"] for event in guest.events("acted")}
    assert acted.keys() == UNASKED.keys()
    assert (
        "started limited.service, restarted the container web, restarted lab/mine.service" in acted["limited"]
    )
    assert "broken.service did not start: status 1" in acted["broken"]
    assert host.run("systemctl is-active limited passing").split() == ["active", "active"]
    assert host.run("systemctl show --value --property=InvocationID cron") == cron
    assert "Reloaded nginx" in host.run("journalctl --unit=nginx --output=cat")
    pending = {change["rule"]: change for change in guest.status()["pending"]}
    assert [name for name, (_, why) in ASKED.items() if why not in pending[name]["objection"]] == []
    assert pending["beneath"]["summary"] == "restart base.service, and with it nftables.service"
    said = " ".join(event["text"] for event in guest.events())
    assert [name for name, (_, why) in REFUSED.items() if why not in said] == []

    guest.run(f"approve {pending['stopped']['id']}")
    guest.see("acted", len(UNASKED) + 1)
    host.run("systemctl is-active redis-server")
