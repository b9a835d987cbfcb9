"""From a real fault to its cause, with one incident for it. The lab of real faults has many more."""

import json

from guardian.lab.host.guest import STATE
from tests.host.services import add, add_timer
from tests.models import call, say

CONFIG = 'probation = "0s"\ntick = "1s"\n{more}\n[discover]\nfor = "1s"\nignore = ["host:*"]\n'
MODEL = '[[model]]\nname = "scripted"\nbase_url = "{url}"\ntool_mode = "native"\nprice = {price}\n'
FREE, PAID = "{ input = 0, output = 0 }", "{ input = 1, output = 1 }"

# It needs Redis, and ends when that is gone.
WORKER = """#!/bin/bash
while redis-cli -p 6379 ping; do sleep 0.5; done
exit 1
"""
# It refuses any pace but two, and nothing on the host says which was meant.
PACER = """#!/bin/bash
grep -qxE 'pace = (slow|fast)' "$1" || { echo "error: bad pace at line 2 of $1" >&2; exit 1; }
exec sleep infinity
"""
PACER_CONFIG = "label = kitchen-door\npace = 9\npassword = Blue-Horse-Staple-77\n"


def add_service(host, name, script, arguments=""):
    host.write(f"/usr/local/bin/{name}", script, mode=0o755)
    host.write(
        f"/etc/systemd/system/{name}.service", f"[Service]\nExecStart=/usr/local/bin/{name} {arguments}\n"
    )
    host.run(f"systemctl daemon-reload; systemctl start {name}")


def is_known_good(guest, name):
    return name in guest.host.run(f"ls {STATE}/known-good/services", status=None)


def pending(guest, count):
    return guest.wait(lambda: (found := guest.status()["pending"])[count - 1 :] and found)


def test_a_cause_and_its_symptom_are_one_incident_and_an_unrelated_fault_is_another(guest):
    host = guest.host
    add_service(host, "worker", WORKER)
    guest.start(CONFIG.format(more=""))
    guest.wait(lambda: is_known_good(guest, "nginx.service"))
    host.run("systemctl stop redis-server; echo 'lissen 80;' >> /etc/nginx/nginx.conf")
    host.run("systemctl restart nginx", status=1)
    changes = {each["action"]: each for each in pending(guest, 2)}
    assert "-lissen 80;" in changes["restore"]["diff"]
    assert "redis-server" in changes["restart"]["summary"] and "worker" in changes["restart"]["summary"]
    assert "on purpose" in changes["restart"]["objection"]
    told = guest.run(f"explain {changes['restore']['incident']}")
    assert "/etc/nginx/nginx.conf was edited" in told and 'unknown directive "lissen"' in told
    guest.see("joined")
    for change in changes.values():
        guest.run(f"approve {change['id']}")
    guest.wait(lambda: guest.status()["health"] == "ok")
    assert len(guest.events("opened")) == len(guest.events("verified")) == 2
    assert host.run("systemctl is-active nginx redis-server worker").split() == ["active"] * 3


def test_a_model_edits_what_code_cannot_and_a_hosted_one_sees_no_config(guest, model):
    host, edit = guest.host, call("edit", line=2, text="pace = slow")
    host.write("/etc/pacer.conf", PACER_CONFIG)
    add_service(host, "pacer", PACER, "/etc/pacer.conf")
    look = call("inspect_host", subject="unit:pacer.service", what="log")
    model.script = [look, say("its pace is bad"), edit]
    host.lend_port(model.port)
    guest.start(CONFIG.format(more=MODEL.format(url=model.url, price=PAID)))
    escalated = guest.see("escalated")
    assert "bad pace at line 2" in escalated["cause"] and escalated["at_start"] and not model.requests
    assert "its pace is bad" in guest.run("ask 'What is wrong with the pacer?'")
    assert "error: bad pace" in model.requests[-1]["messages"][-1]["content"]
    assert "kitchen-door" not in json.dumps(model.requests) and '"config"' not in json.dumps(model.requests)

    host.run(f"sed -i 's/{PAID}/{FREE}/' /etc/guardian/guardian.toml")
    guest.run("reload")
    guest.run(f"resume {escalated['incident']}")
    (change,) = pending(guest, 1)
    said = json.dumps(model.requests[-1])
    assert "kitchen-door" in said and "Blue-Horse" not in said
    guest.run(f"approve {change['id']}")
    guest.see("verified")
    assert host.run("cat /etc/pacer.conf") == PACER_CONFIG.replace("9", "slow")


def test_with_no_config_it_guards_this_host(guest):
    host = guest.host
    host.run("systemd-run --unit=plain --setenv=HOME=/root guardian run")
    subjects = guest.wait(
        lambda: (
            "unit:nginx.service" in (found := json.loads(host.run("guardian status --json"))["subjects"])
            and found
        )
    )
    assert subjects["unit:nginx.service"]["state"] == "ok"
    assert "restore" in json.loads(host.run("guardian status --json"))["probation_seconds_left"]


# It is slow to listen, and dies of a reload if its config is bad.
SLOW = """#!/bin/bash
trap 'grep -q good $1 || exit 1' HUP
sleep $(cat /run/delay)
python3 -m http.server 8001 --bind 127.0.0.1 --directory /usr/share/doc 2> /dev/null &
while sleep 0.2; do :; done
"""


def test_a_slow_start_is_no_fault_and_a_reload_that_kills_is_traced_to_its_edit(guest):
    host = guest.host
    host.write("/run/delay", "0")
    host.write("/etc/slow.conf", "good\n")
    host.write(
        "/etc/nginx/conf.d/slow.conf",
        "server { listen 81; location / { proxy_pass http://127.0.0.1:8001; } }",
    )
    add_service(host, "slow", SLOW, "/etc/slow.conf\nExecReload=kill -HUP $MAINPID")
    guest.wait(lambda: ":8001" in host.run("ss -ltn"))
    host.write("/etc/nginx/conf.d/lost.conf", "server { listen 82; root /srv/lost; }")
    add_timer(host, "weekly", "OnActiveSec=1w", "ExecStart=/usr/local/bin/slow")
    host.run("systemctl reload nginx; systemctl start weekly.timer")
    guest.start(
        CONFIG.format(more="").replace('for = "1s"', 'for = "6s"')
        + '[sensor.sites]\ntype = "sites"\nevery = "1s"'
    )

    def site():
        return guest.status()["subjects"].get("site:http://localhost:81", {}).get("state")

    guest.wait(lambda: is_known_good(guest, "slow.service") and site() == "ok")
    assert "/srv/lost" in guest.see("escalated")["text"]
    host.run("echo 12 > /run/delay; systemctl restart slow")
    guest.wait(lambda: site() != "ok")
    guest.wait(lambda: site() == "ok")
    assert len(guest.events("opened")) == 1 and is_known_good(guest, "weekly.service")
    host.run("echo bad > /etc/slow.conf; systemctl reload slow", status=None)
    assert pending(guest, 1)[0]["summary"].startswith("put back /etc/slow.conf")


# It gives its port up when told to, and runs on.
FICKLE = """#!/bin/bash
python3 -m http.server 8002 --bind 127.0.0.1 2> /dev/null &
until test -e /run/leave; do sleep 0.2; done
kill $!; exec sleep infinity
"""


def test_a_users_log_line_has_no_service_of_roots_restarted_unasked(guest):
    host = guest.host
    add_service(host, "fickle", FICKLE)
    add(
        host,
        "mine",
        "ExecStart=/bin/sh -c 'echo 127.0.0.1:8002: connection refused; sleep 1; exit 1'",
        account="lab",
    )
    host.run("loginctl enable-linger lab")
    guest.wait(lambda: ":8002" in host.run("ss -ltn"))
    guest.start(CONFIG.format(more="") + 'auto = ["restart"]')
    guest.wait(lambda: is_known_good(guest, "fickle.service"))
    host.run("touch /run/leave")
    host.run("systemctl --user start mine", "lab")
    first = guest.wait(lambda: guest.events("pending", "acting"))[0]
    assert "fickle" in first["text"] and "only a service of lab" in first.get("objection", "")
