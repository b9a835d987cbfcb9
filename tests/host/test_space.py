"""Real mounts that fill up or break, and what `free_space` does and refuses to do."""

import json
import shlex
import sys
from pathlib import Path

from guardian.lab.host.guest import STATE

PROBE = Path(__file__).with_name("space_probe.py")
# It writes numbered lines until the disk is full, and one more line for each SIGUSR1.
WRITER = """\
import itertools, os, signal, sys
path, mode, line = sys.argv[2:5]
flags = {"append": os.O_WRONLY | os.O_APPEND, "plain": os.O_WRONLY}[mode]
file = os.open(path, flags | os.O_CREAT)
signal.signal(signal.SIGUSR1, lambda *_: os.write(file, b"INFO it goes on\\n"))
try:
    for first in () if os.path.exists(f"/run/{sys.argv[5]}.full") else itertools.count(0, 500):
        os.write(file, "".join(f"{line.format(n)}\\n" for n in range(first, first + 500)).encode())
except OSError:
    open(f"/run/{sys.argv[5]}.full", "w").close()
while True:
    signal.pause()
"""
LINE = "2027-01-02 10:00:00 ERROR cannot reach the queue, try {} " + "x" * 200


def probe(host, *arguments):
    said = json.loads(host.run(shlex.join([sys.executable, str(PROBE), *arguments])))
    print(said)
    return said


def fill(host, name, path, mode="append", line=LINE, option="--log-file"):
    host.write("/opt/writer.py", WRITER)
    command = f'/usr/bin/python3 /opt/writer.py {option} {path} {mode} "{line}" {name}'
    host.write(f"/etc/systemd/system/{name}.service", f"[Service]\nExecStart={command}\n")
    host.run(f"systemctl start {name}; until test -e /run/{name}.full; do sleep 0.1; done")


def tmpfs(host, point, options="size=8m"):
    host.run(f"mkdir -p {point}; mount -t tmpfs -o {options} small {point}")


def used(host, point):
    return int(host.run(f"df --output=pcent {point}").split()[1].rstrip("%"))


def test_a_log_is_trimmed_to_its_end_on_a_disk_with_no_free_byte(guest):
    host = guest.host
    tmpfs(host, "/mnt/small")
    for number, (point, mode) in enumerate(
        (a, b) for a in ("/srv", "/mnt/small") for b in ("append", "plain")
    ):
        name, log = f"app{number}", f"{point}/app{number}.log"
        fill(host, name, log, mode)
        end = host.run(f"tail -n 100 {log}")
        said = probe(host, point)
        assert f"{log} (" in said["text"]
        assert f"which {name}.service writes" in said["text"]
        assert (said["options"][0]["certain"], said["status"]) == (True, "success")
        assert "cannot be undone" in said["summary"]
        assert (used(host, point) < 5, host.run(f"tail -n 100 {log}")) == (True, end)
        host.run(
            f"systemctl kill -s USR1 {name}; until tail -n 1 {log} | grep -q 'goes on'; do sleep 0.1; done"
        )
        assert host.run(f"tr -d '\\0' < {log} | grep -m 1 '[^ ]'").startswith("2027-01-02 10:00:00 ERROR")

    fill(host, "forgetful", "/srv/gone.log")
    host.run("rm /srv/gone.log")
    said = probe(host, "/srv")
    assert "which forgetful.service still holds open" in said["text"]
    assert ("restart forgetful.service" in said["summary"], said["status"]) == (True, "success")
    assert "deleted" not in host.run("ls -l /proc/$(systemctl show -P MainPID forgetful)/fd")

    tmpfs(host, "/var/cache/apt/archives")
    host.run("cd /var/cache/apt/archives; echo mine > notes; fallocate -l 7900K old_1.0_all.deb")
    assert probe(host, "/var/cache/apt/archives")["status"] == "success"
    assert host.run("ls /var/cache/apt/archives").split() == ["notes"]

    tmpfs(host, "/var/log/journal", "size=40m")
    host.run("""
        printf 'SystemMaxUse=1G\\nSystemKeepFree=0\\nSystemMaxFileSize=1M\\n' >> /etc/systemd/journald.conf
        systemctl restart systemd-journald; journalctl --flush
        head -c 6M /dev/urandom | base64 -w 4000 | systemd-cat
        journalctl --sync
        mount -o remount,size=$(du -sk /var/log/journal | cut -f1)k /var/log/journal""")
    assert probe(host, "/var/log/journal")["text"].startswith("The journal in /var/log/journal fills")
    assert (used(host, "/var/log/journal") < 85, "system.journal" in host.run("ls /var/log/journal/*")) == (
        True,
        True,
    )


def test_what_only_looks_like_a_log_is_left_alone(guest):
    host = guest.host
    tmpfs(host, "/mnt/orders")
    fill(host, "shop", "/mnt/orders/orders.log", line="{},widget,19.99,paid")
    said = probe(host, "/mnt/orders")
    assert (said["needs_person"], said["options"]) == (True, [])
    assert "orders.log (8.0 MiB), which shop.service writes" in said["text"]
    host.run("rm /mnt/orders/orders.log")
    said = probe(host, "/mnt/orders")
    assert (said["options"], "Copy /proc/" in said["advice"]) == ([], True)

    tmpfs(host, "/mnt/data", "size=8m,nr_inodes=300")
    host.write("/etc/logrotate.d/all", "/mnt/data/*.log /srv/*.log /srv/*/*.log /srv/*.aof {\n}\n")
    host.run("""
        cd /mnt/data; mkdir backups; seq -f 'INFO line %g' 20000 > small.log
        for day in 1 2 3 4 5; do fallocate -l 1550K backups/$day.tar.gz; done""")
    said = probe(host, "/mnt/data")
    assert (said["text"], said["options"]) == (
        "The backups in /mnt/data/backups (7.6 MiB) fill /mnt/data.",
        [],
    )
    host.run("cd /mnt/data; rm -r backups; mkdir -p app/sessions; cd app/sessions; touch $(seq 290)")
    assert probe(host, "/mnt/data")["text"].startswith("/mnt/data/app/sessions holds 290 entries")

    host.run("""
        cd /srv; mkdir db deep deep/er; touch db/PG_VERSION
        for name in good.log audit.log auth.log 000012.log appendonly.aof db/x.log deep/er/x.log kept; do
            seq -f 'INFO line %g' 1000 > $name
        done
        head -c 100000 /dev/urandom > binary.log
        ln kept hard.log; ln -s /etc/passwd soft.log; mkfifo pipe.log
        ln -s /srv/deep/er linked; chown -h nobody linked""")
    names = "audit auth 000012 db/x deep/er/x binary hard soft pipe linked/x missing"
    paths = [*(f"/srv/{name}.log" for name in names.split()), "/srv/appendonly.aof", "/etc/passwd", "/srv"]
    said = probe(host, "refusals", "/srv/good.log", *paths)
    assert [path for path, answer in said.items() if "is left alone" not in answer] == ["/srv/good.log"]


def test_each_fault_of_a_mount_is_noticed_under_the_unit(guest):
    host = guest.host
    for point in "/mnt/nas", "/mnt/frozen", "/mnt/stick":
        tmpfs(host, point)
    tmpfs(host, "/mnt/crowded", "nr_inodes=50")
    tmpfs(host, "/mnt/archive")
    host.run("fallocate -l 8M /mnt/archive/all; mount -o remount,ro /mnt/archive; ln -s /mnt/nas /mnt/link")
    fstab = """\
        small /mnt/link tmpfs nofail 0 0
        small /mnt/archive tmpfs ro 0 0
        /dev/sdx1 /mnt/spare ext4 noauto 0 0
        nas:/all /mnt/later nfs x-systemd.automount 0 0
        /swapfile none swap sw 0 0"""
    host.write("/etc/fstab", fstab)
    guest.start('tick = "1s"\n[discover]\nfor = "0s"\n')
    guest.wait(lambda: "mount:/srv" in guest.status()["subjects"])

    def titles():
        return sorted(each["title"] for each in guest.status()["incidents"])

    assert titles() == []
    tmpfs(host, "/mnt/new")
    host.run("""
        umount /mnt/nas /mnt/stick; mount -o remount,ro /mnt/frozen
        fallocate -l 8M /mnt/new/film; cd /mnt/crowded; touch $(seq 49)""")
    assert guest.wait(lambda: (found := titles())[3:] and found) == [
        "/mnt/crowded has used 100% of its inodes",
        "/mnt/frozen has turned read-only",
        "/mnt/nas is in fstab, but is not mounted",
        "/mnt/new is 100% full",
    ]
    assert probe(host, "/mnt/nas")["text"] == "small is not mounted at /mnt/nas."
    host.run("systemctl restart guardian")
    tmpfs(host, "/mnt/nas")
    host.run("rm /mnt/new/film /mnt/crowded/*")
    guest.wait(lambda: titles() == ["/mnt/frozen has turned read-only"])
    assert guest.events("sensor_down") == []


def test_guardian_frees_the_very_disk_that_holds_its_state(guest):
    host = guest.host
    tmpfs(host, STATE, "size=24m,mode=700")
    host.run(f"mkdir /srv/disk; mount --bind {STATE} /srv/disk")
    guest.start('tick = "1s"\nprobation = "0s"\n[discover]\nfor = "2s"\n')
    fill(host, "app", "/srv/disk/app.log")
    guest.run(f"approve {guest.see('pending')['change']}")
    guest.see("verified")
    assert (used(host, STATE) < 20, guest.events("storage_down", "storage_tight")) == (True, [])
