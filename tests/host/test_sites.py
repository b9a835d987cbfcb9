"""A real nginx, under the installed unit."""

CONFIG = """
tick = "1s"

[discover]
for = "0s"

[sensor.sites]
type = "sites"
every = "1s"

[sensor.self]
type = "ping"
host = "127.0.0.1"
"""
APP = """
import http.server, pathlib, sys, time

class App(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        mood = pathlib.Path(f"/srv/mood{sys.argv[1]}").read_text().strip()
        time.sleep(99 * (mood == "hung"))
        self.send_response(500 if self.path == "/pay" else int(mood))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"no database")

http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), App).serve_forever()
"""
SITES = """
server { listen 80; server_name shop.test; location / { proxy_pass http://127.0.0.1:8001; } }
server { listen 80; server_name slow.test; location / { proxy_pass http://127.0.0.1:8002; } }
server {
    listen 80; server_name pay.test; access_log /var/log/nginx/pay.log;
    location / { proxy_pass http://127.0.0.1:8003; }
}
server { listen 80; server_name lazy.test; location / { proxy_pass http://127.0.0.1:8004; } }
server { listen 80; server_name empty.test; root /srv/nothing; }
server {
    listen 443 ssl; server_name safe.test; root /srv/safe;
    ssl_certificate /srv/cert.pem; ssl_certificate_key /srv/key.pem;
}
"""
# Only `openssl ca` can date a certificate back.
CERTIFY = """
cd /srv; rm -f index*; touch index
printf '%s\\n' [ca] default_ca=c [c] database=index new_certs_dir=/tmp rand_serial=yes policy=p > ca.cnf
printf '%s\\n' [p] CN=supplied >> ca.cnf
openssl req -new -newkey rsa:2048 -nodes -subj /CN=safe.test -keyout key.pem -out csr
day() {{ date -u -d "$1 days" +%Y%m%d%H%M%SZ; }}
openssl ca -batch -config ca.cnf -md sha256 -selfsign -keyfile key.pem -in csr -out cert.pem \
    -startdate $(day -87) -enddate $(day {days})
systemctl reload nginx
"""
DIAGNOSE = """
$(sed -n 's/^exec \\(.*\\) -P.*/\\1/p' /usr/local/bin/guardian) -c '
from machine.sites import error_page, site
shop = "site:http://shop.test:80"
print(site(shop).served_by, *site(shop).upstreams, *error_page(shop))'
"""


def faults(guest):
    return {
        each["text"].partition("; ")[0]
        for each in guest.events("opened", "joined")
        if each["rule"].startswith(("site", "cert"))
    }


def states(guest):
    return [each["state"] for name, each in guest.status()["subjects"].items() if name.startswith("site:")]


def test_sites_are_found_and_are_quiet_until_they_break(guest):
    run, write = guest.host.run, guest.host.write
    guest.start(CONFIG)
    guest.wait(lambda: states(guest) == ["ok"])
    write("/srv/app.py", APP)
    write("/srv/safe/index.html", "hello")
    run("mkdir /srv/nothing")
    write("/etc/nginx/conf.d/test.conf", SITES)
    run("""
        for port in 8001 8002 8003; do
            echo 200 > /srv/mood$port; systemd-run --unit app$port python3 /srv/app.py $port
            curl -s --retry 9 --retry-connrefused http://127.0.0.1:$port/
        done
        systemd-run --unit lazy --socket-property ListenStream=127.0.0.1:8004 touch /srv/woken
    """)
    run(CERTIFY.format(days=60))
    guest.wait(lambda: states(guest) == ["ok"] * 7)
    run("systemctl restart nginx app8001; logrotate --force /etc/logrotate.d/nginx; systemctl stop nginx")
    guest.wait(lambda: states(guest) == ["stopped"] * 7)
    run("systemctl start nginx")
    guest.wait(lambda: states(guest) == ["ok"] * 7)
    assert not faults(guest)
    run("test ! -e /srv/woken")
    assert "127.0.0.1 answers pings" in str(guest.status()["sensors"])

    run(
        "systemd-run --unit buyer sh -c 'while sleep 1; do curl -sH Host:pay.test http://127.0.0.1/pay; done'"
    )
    run(CERTIFY.format(days=3) + "echo 500 > /srv/mood8001; echo hung > /srv/mood8002; chmod 0 /srv/safe")
    expected = {
        "The site http://shop.test:80 answers 500",
        "The site http://slow.test:80 gives no answer within 5 s",
        "The site http://pay.test:80 answers 500 for /pay, again and again",
        "The site https://safe.test:443 answers 403, where it used to answer 200",
        "The certificate of https://safe.test:443 expires in 3 days",
    }
    guest.wait(lambda: faults(guest) >= expected)
    assert run(DIAGNOSE) == "unit:nginx.service port:8001 500 no database\n"
    run("systemctl stop buyer; echo 200 | tee /srv/mood800[12]; chmod 755 /srv/safe")
    run(CERTIFY.format(days=-1))
    guest.wait(lambda: "The certificate of https://safe.test:443 has expired" in faults(guest))
    run("rm /etc/nginx/conf.d/test.conf; systemctl reload nginx")
    guest.wait(lambda: states(guest) == ["ok"])
    run("systemctl kill --signal KILL nginx")
    guest.wait(lambda: "refuses connections" in str(guest.status()["subjects"]["site:http://localhost:80"]))
