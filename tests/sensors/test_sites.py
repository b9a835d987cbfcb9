"""What needs no running web server. The sensor as a whole is tested in tests/host/."""

import ssl
import time

import pytest

from machine.nginx_config import read_config
from machine.nginx_sites import nginx_sites
from machine.site import Site
from plumbing.certificates import Validity, validity
from sensors.base import Context
from sensors.sites.access_log import AccessLog
from sensors.sites.certificates import DAY, certificate_readings
from tests.certificates import make_certificate

MAIN = """
error_log /var/log/all.log warn;
stream { server { listen 5432; proxy_pass 127.0.0.1:5433; } }
http {
    access_log /var/log/access.log combined;  # listen 1;
    upstream shop { server 127.0.0.1:8000 weight=2; server unix:/var/run/shop.sock; server 127.0.0.1:9 down; }
    include sites/*.conf;
    include nginx.conf;
}
"""
SITES = """
server { listen 80; return 444; }
server { listen 80; server_name *.example.org; }
server { listen 81 proxy_protocol; server_name hidden.example.org; }
server {
    listen 443 ssl; listen 443 quic;
    server_name ~^www "Shop.Example.org";
    ssl_certificate /etc/shop.pem;
    add_header X "a; } # b";
    location / { proxy_pass http://shop/; }
    location /api { set $api localhost:9000; proxy_pass http://${api}; }
}
server {
    listen 443; server_name blog.example.org; root /srv/blog; access_log off;
    location ~ \\.php$ { fastcgi_pass unix:/run/php.sock; }
    location /far { proxy_pass http://elsewhere.invalid:3000; }
"""


def test_sites_are_read_from_a_config_as_nginx_would_and_from_a_broken_one(tmp_path):
    (tmp_path / "sites").mkdir()
    (tmp_path / "nginx.conf").write_text(MAIN)
    (tmp_path / "sites/a.conf").write_text(SITES, newline="\r\n")
    shop, blog, refusing = nginx_sites(read_config(str(tmp_path / "nginx.conf")))
    assert shop.subject == "site:https://shop.example.org:443"
    assert shop.behind_root == ("port:8000", "socket:/run/shop.sock")
    assert (shop.upstreams[2:], shop.apps) == (("port:9000",), ("127.0.0.1:9000",))
    assert (shop.access_log, shop.error_log) == ("/var/log/access.log", "/var/log/all.log")
    assert (shop.certificate, shop.config) == ("/etc/shop.pem", f"{tmp_path}/sites/a.conf:5")
    assert (blog.tls, blog.root, blog.access_log) == (True, "/srv/blog", "")
    assert blog.upstreams == blog.behind_root == ("socket:/run/php.sock",)
    assert (refusing.url, refusing.should_work) == ("http://localhost:80", False)


@pytest.mark.parametrize("days", [30, 20_000])
def test_the_dates_of_a_certificate_are_read_without_trusting_it(tmp_path, days):
    der = ssl.PEM_cert_to_DER_cert(make_certificate(tmp_path, days)[0].read_text())
    assert validity(der) == pytest.approx((time.time(), time.time() + days * DAY), abs=100)
    with pytest.raises(ValueError):
        validity(der[:30])


@pytest.mark.parametrize(
    ("life", "left", "title"),
    [
        (90, 15, ""),
        (90, 13, "expires in 13 days"),
        (6, 2, ""),
        (6, 0.5, "expires in 12h"),
        (6, -1, "has expired"),
    ],
)
def test_a_shared_certificate_is_one_fault_and_its_warning_fits_its_life(life, left, title):
    dates, context = Validity(1e9, 1e9 + life * DAY), Context("sites", time.time, print)
    served = [(Site(server="nginx", name=name, host="::1", port=443, tls=True), dates) for name in "ab"]
    faults = [
        each.title for each in certificate_readings(served, context, 0, dates.ends - left * DAY) if each.value
    ]
    assert faults == [f"The certificate of https://a:443 {title}"] * bool(title)


def test_only_errors_that_go_on_are_a_burst(tmp_path):
    (path := tmp_path / "access.log").touch()
    (log := AccessLog(str(path))).read(0)

    def after(second, status, count, asked="/pay?card=1", agent="curl"):
        line = (
            f'::1 - - [02/Jan/2027:10:00:{second:02} +0000] "GET {asked} HTTP/1.1" {status} 9 "-" "{agent}"\n'
        )
        with path.open("a") as file:
            file.write(line * count)
        log.read(second)
        return log.burst(second)

    assert not after(1, 502, 50)  # as in a restart
    assert not after(12, 502, 9, agent="guardian")
    assert after(13, 500, 3) == (53, 502, "/pay")
    assert after(14, 200, 3, "/other")
    assert not log.burst(40)
    path.rename(tmp_path / "access.log.1")
    assert not after(15, 200, 3)
