"""Podman's real API, under the installed unit."""

CONFIG = '[discover]\nfor = "0s"\n'
SLEEP = "--stop-timeout 1 busybox sleep 9999"
OFTEN = "--health-interval 2s --health-retries 1"
PROJECT = """
version: "3"
services:
  db: {image: busybox, command: sleep 9999, network_mode: host, stop_grace_period: 0s}
  web: {image: busybox, command: sleep 9999, network_mode: host, stop_grace_period: 0s, depends_on: [db]}
"""
COMPOSE = "cd /srv/shop; DOCKER_HOST=unix:///run/podman/podman.sock docker-compose"


def faults(guest):
    return sorted(
        each["text"].partition("; ")[0]
        for each in guest.events("opened", "joined")
        if each["rule"] == "container_broken"
    )


def states(guest):
    found = guest.status()["subjects"].items()
    return {name.removeprefix("container:"): each["state"] for name, each in found if "container:" in name}


def test_containers_are_quiet_until_they_break(guest):
    run = guest.host.run
    guest.host.write("/srv/shop/docker-compose.yml", PROJECT)
    run("systemctl stop podman.socket podman.service")
    guest.start(CONFIG)
    guest.wait(lambda: "enable --now podman.socket" in str(guest.status()["unseen"]))
    run("systemctl start podman.socket")
    run(f"for n in stopped restarted dies; do podman run -d --name $n {SLEEP}; done")
    guest.wait(lambda: len(states(guest)) == 3)

    run(f"""
        podman stop stopped; podman restart restarted
        podman run --rm busybox false || podman run --name typed busybox false || true
        podman run -d --name left-out --label guardian.ignore=true busybox false
        {COMPOSE} up -d; {COMPOSE} up -d --force-recreate; {COMPOSE} down
        systemctl restart podman.service
    """)
    quiet = {"stopped": "stopped", "restarted": "ok", "dies": "ok"}
    guest.wait(lambda: states(guest) == quiet)
    assert faults(guest) == []

    run(f"""
        podman run -d --name sick --health-cmd 'test ! -e /bad' {OFTEN} {SLEEP}
        podman run -d --name loops --restart always busybox sh -c 'sleep 1; exit 3'
        podman exec sick touch /bad
        kill -9 $(podman inspect --format '{{{{.State.Pid}}}}' dies)
    """)
    guest.wait(lambda: len(faults(guest)) == 3)
    assert faults(guest) == [
        "The container dies has died with status 137 (SIGKILL)",
        "The container loops keeps restarting: it ends with status 3",
        "The container sick fails its health check",
    ]
    run("podman start dies; podman exec sick rm /bad; podman rm -f -t 0 loops")
    guest.wait(lambda: states(guest) == quiet | {"sick": "ok"})

    run("podman rm -f -t 0 sick dies restarted")  # they ignore SIGTERM, and would hold up the reboot
    run("podman run -d --name rude busybox sh -c 'trap \"exit 1\" TERM; sleep 999 & wait'")
    guest.wait(lambda: states(guest).get("rude") == "ok")
    guest.host.reboot()
    guest.wait(lambda: len(guest.events("started")) == 2 and set(states(guest).values()) == {"stopped"})
    assert len(faults(guest)) == 3
