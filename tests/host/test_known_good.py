"""The known good, and the remedies `restore` and `edit`. Each test stages many things, to save time."""

import json
import sys
from pathlib import Path

from guardian.lab.host.disk import CONTAINER_IMAGE
from guardian.lab.host.guest import STATE
from tests.host.services import SLEEP, add, add_timer

CONFIG = """
tick = "1s"
probation = "0s"
[discover]
for = "0s"
ignore = ["mount:*", "host:*", "disk:*"]
"""
ONLY_WATCH = CONFIG + '[action.restore]\ntype = "restore"\ngate = "dry-run"\n'
NGINX, SHOP = "unit:nginx.service", "unit:shop.service"
POSTGRES, MINE = "unit:postgresql@15-main.service", "unit:lab/mine.service"
SITE = "server {\n    listen 8081;\n    location / { proxy_pass http://127.0.0.1:7001; }\n}\n"
SHOP_INI = "[shop]\nport = 7001\npassword = Zq81hunter2x\ndata = /srv/shop/data\n"
SHOP_PY = """
import configparser, http.server, os
config = configparser.ConfigParser()
config.read("/etc/shop/shop.ini")
os.chdir(config["shop"]["data"])
address = "127.0.0.1", int(config["shop"]["port"])
http.server.HTTPServer(address, http.server.SimpleHTTPRequestHandler).serve_forever()
"""


class Remedy:
    def __init__(self, guest, name):
        self._host, self._name = guest.host, name

    def take(self, step, given, why=""):
        command = f"{sys.executable} -P {Path(__file__).with_name('mender.py')}"
        return json.loads(self._host.run(command, stdin=json.dumps([self._name, step, given, why])))

    def preview(self, subject, **arguments):
        return self.take("preview", {"subject": subject, **arguments})

    def make(self, subject, **arguments):
        preview = self.preview(subject, **arguments)
        assert isinstance(preview, dict), preview
        assert (outcome := self.take("apply", preview)).startswith("success"), outcome
        return preview


def add_shop(host):
    """A program that Guardian has never heard of, behind nginx."""
    host.write("/srv/shop/shop.py", SHOP_PY)
    host.write("/etc/shop/shop.ini", SHOP_INI)
    host.write("/etc/shop/shop.env", "COLOUR=teal\nAPI_TOKEN=Kp93mangrove7\n", mode=0o600)
    host.write("/etc/nginx/sites-available/shop", SITE)
    start = "ExecStart=/usr/bin/python3 shop.py\nWorkingDirectory=/srv/shop"
    add(host, "shop", f"User=www-data\nEnvironmentFile=/etc/shop/shop.env\n{start}")
    host.run("""
        install -d -o www-data -m 750 /srv/shop/data
        ln -s ../sites-available/shop /etc/nginx/sites-enabled/shop
        systemctl enable --now shop; systemctl reload nginx
    """)


def copies(guest, subject):
    folder = f"{STATE}/known-good/services/{subject.replace('/', '%2F')}"
    return guest.host.run(f"cat {folder}/good.json {folder}/*.copy", status=None)


def learned(guest, *subjects):
    guest.wait(lambda: all('"entries"' in copies(guest, each) for each in subjects))


def test_only_what_was_loaded_and_healthy_is_known_good_and_it_outlives_a_reboot(guest):
    host, restore = guest.host, Remedy(guest, "restore")
    add_shop(host)
    guest.start(ONLY_WATCH)
    learned(guest, NGINX, SHOP, POSTGRES, "unit:redis-server.service")
    assert host.run(f"find {STATE}/known-good -type f -perm /077; stat -c %a {STATE}/known-good") == "700\n"
    assert "guardian" not in host.run(f"ls {STATE}/known-good/services")

    host.run("""
        sed -i s/7001/7009/ /etc/nginx/sites-available/shop; systemctl reload nginx
        echo '# never loaded' >> /etc/shop/shop.ini
        echo 'no such setting' >> /etc/postgresql/15/main/postgresql.conf
        systemctl reload postgresql@15-main || true
        echo '# a good edit' >> /etc/redis/redis.conf; systemctl restart redis-server
    """)
    guest.wait(lambda: "# a good edit" in copies(guest, "unit:redis-server.service"))
    assert "7009" not in copies(guest, NGINX)
    assert "no such setting" not in copies(guest, POSTGRES)
    assert "nothing has changed" in restore.preview("unit:redis-server.service")
    assert "not loaded yet" in restore.preview(SHOP)["objection"]

    host.run("sed -i 's/7009; }/7001; } # by hand/' /etc/nginx/sites-available/shop; nginx -s reload")
    guest.wait(lambda: "# by hand" in copies(guest, NGINX))
    assert copies(guest, NGINX).count("proxy_pass http://127.0.0.1:7001") == 1

    host.run("systemctl stop shop")  # its site is now broken, which says nothing against a later edit
    guest.wait(lambda: "stopped on purpose" in str(guest.status()["incidents"]))
    host.run("echo '# since' >> /etc/nginx/nginx.conf; systemctl reload nginx")
    guest.wait(lambda: "# since" in copies(guest, NGINX))

    host.run("echo 'bogus;' >> /etc/nginx/sites-available/shop")
    host.reboot()
    assert "-bogus;" in restore.make(NGINX)["diff"]
    host.run("systemctl is-active nginx")


def test_restore_puts_back_what_it_may_and_undo_brings_the_owners_version_back(guest):
    host, restore = guest.host, Remedy(guest, "restore")
    add_shop(host)
    add(
        host,
        "mine",
        f"EnvironmentFile=%h/mine.env\nEnvironment=OTHER=/etc/roots.conf\n{SLEEP}",
        account="lab",
    )
    add_timer(host, "backup", "OnActiveSec=1\nOnUnitActiveSec=1h", "ExecStart=/srv/backup.sh")
    host.write("/srv/backup.sh", "#!/bin/sh\ntouch /srv/ran\n", mode=0o755)
    host.write("/etc/roots.conf", "only = for root\n", mode=0o600)
    host.write("/etc/shop/managed.conf", "# Ansible managed\na = 1\n")
    host.write("/etc/shop/shop.key", "first\n", mode=0o600)
    host.write("/srv/box/box.conf", "a = 1\n")
    host.write("mine.env", "A=1\n", "lab")
    box = "podman run -d --name box --stop-timeout 0 -v /srv/box:/conf"
    host.run(
        f"loginctl enable-linger lab; systemctl restart shop backup.timer; {box} {CONTAINER_IMAGE} sleep 999"
    )
    host.run("systemctl --user start mine", "lab")
    guest.start(ONLY_WATCH)
    learned(guest, NGINX, SHOP, MINE, POSTGRES, "unit:backup.service", "unit:ssh.service", "container:box")
    host.run("systemctl stop guardian")
    assert "for root" not in copies(guest, MINE)

    # Several kinds at once, a crash half-way, and an undo.
    host.write("/etc/systemd/system/shop.service.d/new.conf", "[Service]\nLimitNOFILE=3\n")
    host.run("""
        sed -i 's/password/pasword/; s/port/prot/' /etc/shop/shop.ini; sed -i s/teal/mauve/ /etc/shop/shop.env
        chown root /srv/shop/data; chmod 700 /srv/shop/data
        systemctl daemon-reload; systemctl restart shop || true
    """)
    look = "cat /etc/shop/* /etc/systemd/system/shop.*.d/*; stat -c '%U %a' /srv/shop/data /etc/shop/*"
    broken, preview = host.run(look), restore.preview(SHOP)
    assert preview["summary"].endswith("then restart shop.service") and not preview["objection"]
    assert all(each in preview["diff"] for each in ("+port = 7001", "+COLOUR=", "-LimitNOFILE=3", "mode 750"))
    assert not any(each in json.dumps(preview) for each in ("Zq81hunter2x", "teal", "mauve", "mangrove"))
    assert "ended again at once" in restore.take("apply", restore.preview(SHOP, paths="/etc/shop/shop.env"))
    restore.take("crash", preview)
    assert restore.take("inspect", preview).startswith("passing") and host.run(look) == broken
    assert restore.take("apply", preview).startswith("success")
    assert restore.take("undo", preview, "it did not help").startswith("success")
    assert restore.preview(SHOP) == preview  # no fresh edit, and nothing that has changed back
    assert "your version is kept" in restore.take("apply", preview)
    guest.wait(lambda: host.run("curl -fs 127.0.0.1:8081", status=None))
    assert restore.take("undo", preview).startswith("success") and host.run(look) == broken
    assert "has changed back" in restore.preview(SHOP)

    host.run("""
        sed -i s/mangrove/cypress/ /etc/shop/shop.env; echo b=2 >> /etc/shop/managed.conf
        echo second > /etc/shop/shop.key; echo '#' >> /lib/systemd/system/nginx.service; rm -r /srv/shop/data
    """)
    assert "a credential in it has changed" in restore.preview(SHOP, paths="/etc/shop/shop.env")
    assert "config management" in restore.preview(SHOP, paths="/etc/shop/managed.conf")
    assert "it is a key" in restore.preview(SHOP, paths="/etc/shop/shop.key")
    assert "an empty folder" in restore.preview(SHOP, paths="/srv/shop/data")
    assert "belongs to a vendor" in restore.preview(NGINX)

    host.run("rm /etc/nginx/sites-enabled/shop; chmod 600 /var/www/html/index*; systemctl reload nginx")
    preview = restore.preview(NGINX)
    host.run("chmod 640 /var/www/html/index*")
    assert "has changed since the preview" in restore.take("apply", preview)
    assert restore.make(NGINX)["summary"].endswith("then reload nginx.service")
    assert host.run("readlink /etc/nginx/sites-enabled/shop; stat -c %a /var/www/html/*").split() == [
        "../sites-available/shop",
        "644",
    ]
    host.run("""
        echo 'bogus;' >> /etc/nginx/nginx.conf
        sed -i '/^Package: nginx$/,/^$/s/^Version: .*/Version: 9.9/' /var/lib/dpkg/status
    """)
    assert "to 9.9 since it last worked" in restore.preview(NGINX, paths="/etc/nginx/nginx.conf")

    host.run(
        "echo exit 1 >> /srv/backup.sh; echo '#' >> /etc/ssh/sshd_config; systemctl start backup || true"
    )
    assert "part of ssh" in restore.preview("unit:ssh.service")["objection"]
    assert "run the job" in restore.make("unit:backup.service")["objection"]

    host.run("systemctl stop postgresql@15-main; chown -R root: /var/lib/postgresql/15/main")
    redis = host.run(main_pid := "systemctl show --property=MainPID redis-server")
    assert "and of all in it" in restore.make(POSTGRES, then="unit:redis-server.service")["summary"]
    assert host.run(main_pid) != redis

    host.run("echo b = 2 >> /srv/box/box.conf; podman restart box")
    restore.make("container:box")
    assert host.run("podman exec box cat /conf/box.conf") == "a = 1\n"

    host.run("ln -sf /etc/roots.conf mine.env", "lab")
    assert "for root" not in restore.make(MINE)["diff"]
    assert (
        host.run("cat /etc/roots.conf ~lab/mine.env; stat -c %U ~lab/mine.env")
        == "only = for root\nA=1\nlab\n"
    )


def test_edit_changes_one_line_of_a_config_that_was_never_seen_to_work(guest):
    host, edit = guest.host, Remedy(guest, "edit")
    add_shop(host)
    site, ini = "/etc/nginx/sites-enabled/shop", "/etc/shop/shop.ini"
    host.write("/srv/dos.sh", "#!/bin/sh\r\nexec sleep 999\r\n", mode=0o755)
    add(host, "dos", "ExecStart=/srv/dos.sh")
    add(host, "typo", "ExecStart=/bin/slep 999")
    host.run(f"""
        mkdir {STATE}; sed -i 's/listen/lisen/; s/$/\\r/' /etc/nginx/sites-available/shop
        systemctl restart nginx dos typo || true; rm /var/log/nginx/*
    """)

    assert 'unknown directive "lissen"' in edit.preview(NGINX, path=site, line=2, text="lissen 8081;")
    assert host.run("ls /var/log/nginx; ls /tmp | grep guardian || true") == ""
    preview = edit.make(NGINX, path=site, line="2", text="listen 8081;")
    assert preview["objection"] and "+    listen 8081;" in preview["diff"]
    assert host.path("/etc/nginx/sites-available/shop").read_bytes() == SITE.replace("\n", "\r\n").encode()
    assert "runs on without loading them" in edit.take("undo", preview)
    assert "lisen" in host.run(f"cat {site}; systemctl is-active nginx")

    assert "is no config of" in edit.preview(NGINX, path=ini, line=1, text="x")
    assert "is no config of" in edit.preview(SHOP, path="/srv/shop/shop.py", line=1, text="x")
    assert "line must be from 1 to 4" in edit.preview(SHOP, path=ini, line=9, text="x")
    assert "only hides a secret" in edit.preview(SHOP, path=ini, line=3, text="password=[masked]")
    assert "uncover a secret" in edit.preview(SHOP, path=ini, line=3, find="password", text="colour")
    assert "remove a secret" in edit.preview(SHOP, path=ini, line=3, text="")

    edit.make("unit:dos.service", path="/srv/dos.sh", line_ends="lf")
    unit = {"path": "/etc/systemd/system/typo.service", "line": 4, "find": "slep"}
    assert "not executable" in edit.preview("unit:typo.service", **unit, text="slop")
    edit.make("unit:typo.service", **unit, text="sleep")
    host.run("systemctl is-active dos && systemctl is-active typo")

    # A config test can run code, so it runs as whoever can write that config.
    host.write("/srv/check-config", "#!/bin/sh\nid -un >> /tmp/who\n", mode=0o755)
    host.write("own.conf", "a = 1\n", "lab")
    add(host, "own", f"ExecStartPre=/srv/check-config /home/lab/own.conf\n{SLEEP}")
    assert edit.preview("unit:own.service", path="/home/lab/own.conf", line=1, text="a = 2")["diff"]
    assert host.run("cat /tmp/who") == "lab\n"


def asked_to(guest, words, times=1):
    return guest.wait(
        lambda: [each for each in guest.events("pending") if words in each["text"]][times - 1 :]
    )[0]


def test_under_the_installed_unit_a_broken_config_is_mended_once_the_owner_says_yes(guest):
    host = guest.host
    add_shop(host)
    host.write("mine.sh", "#!/bin/sh\nexec sleep 999\n", "lab", mode=0o755)
    host.write("/srv/dos.sh", "#!/bin/sh\r\nexec sleep 999\r\n", mode=0o755)
    add(host, "mine", "ExecStart=%h/mine.sh", account="lab")
    add(host, "dos", "ExecStart=/srv/dos.sh")
    host.run("loginctl enable-linger lab")
    host.run("systemctl --user start mine", "lab")
    guest.start(CONFIG)
    learned(guest, NGINX, MINE, POSTGRES)

    postgres = "/etc/postgresql/15/main/postgresql.conf"
    host.run("sed -i 's/^exec/if then/' mine.sh; systemctl --user restart mine", "lab")
    host.run(f"""
        sed -i s/listen/lisen/ /etc/nginx/sites-available/shop; echo 'max_connections = many' >> {postgres}
        systemctl restart nginx postgresql@15-main dos || true
    """)
    first = asked_to(guest, "sites-available/shop")
    assert "+    listen 8081;" in first["preview"]["diff"]
    host.run("echo '# hm' >> /etc/nginx/sites-available/shop; systemctl restart nginx || true")
    guest.run(f"approve {first['change']}", status=None)
    assert guest.see("lapsed")["change"] == first["change"]

    second = asked_to(guest, "sites-available/shop", times=2)
    for each in second, *(asked_to(guest, name) for name in ("mine.sh", postgres, "line ends")):
        guest.run(f"approve {each['change']}")
    guest.see("verified", times=4)
    assert host.run("cat /etc/nginx/sites-available/shop") == SITE
    assert host.run(f"stat -c '%U %a' ~lab/mine.sh {postgres}") == "lab 755\npostgres 644\n"

    guest.run(f"undo {second['change']}")
    guest.see("undone")
    assert "# hm" in host.run("cat /etc/nginx/sites-available/shop")
