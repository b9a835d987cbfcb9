"""Test hosts: a shared one, with Guardian installed as its users install it, and one for a single test."""

from pathlib import Path

import pytest

from guardian.lab.host import ACCOUNT, Host
from guardian.lab.host.guest import guest_host
from tests.host.goods import fetch_wheels, pack
from tests.host.manual import blocks
from tests.host.owner import Owner

# Takes away what a test installed. The programs stay, as installing them is slow.
TIDY = f"""
systemctl disable --now guardian.service || true
rm -rf /etc/systemd/system/guardian.service* /etc/systemd/system/user@.service.d/test.conf
rm -rf /etc/guardian /var/lib/guardian /etc/sudoers.d/guardian /etc/polkit-1/rules.d/50-guardian.rules /srv/*
loginctl disable-linger {ACCOUNT}
systemctl stop user@$(id -u {ACCOUNT}).service
cd ~{ACCOUNT}; rm -rf lab runs .config .local/state .ssh
systemctl daemon-reload; systemctl reset-failed
"""


def pytest_ignore_collect(config):
    """They need root, so they run only when asked for by name."""
    named = (Path(word.partition("::")[0]).resolve() for word in config.args)
    return None if any(path.is_relative_to(Path(__file__).resolve().parent) for path in named) else True


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.timeout(1200))  # the first may build the root folder, and fetch wheels


@pytest.fixture(scope="session")
def goods(tmp_path_factory):
    """A folder with a git repository of this checkout as it is now, and its wheel."""
    return pack(tmp_path_factory.mktemp("goods"))


@pytest.fixture(scope="session")
def booted(goods):
    wheels = fetch_wheels()
    with Host(folders=[goods, wheels]) as host:
        host.write("/etc/pip.conf", f"[global]\nno-index = true\nfind-links = {wheels}\n")
        host.write(f"/etc/sudoers.d/{ACCOUNT}", f"{ACCOUNT} ALL=(ALL) NOPASSWD: ALL\n", mode=0o440)
        host.run(f"pipx install {goods}/*.whl", ACCOUNT)
        yield host


@pytest.fixture
def host(booted):
    yield booted
    print(booted.run("journalctl --lines=60 --output=short-monotonic"))  # shown if the test failed
    booted.run(TIDY)


@pytest.fixture
def owner(host):
    return Owner(host)


@pytest.fixture(scope="session")
def installed_for_all(booted, goods):
    """The account `guardian` exists, and the program is in /opt."""
    booted.run(f"cp -r {goods}/guardian checkout; cd checkout\n{blocks('Another account')[0]}", ACCOUNT)


@pytest.fixture
def guest():
    """A host of the test's own, which it may break as it likes. Guardian is not started yet."""
    with guest_host() as made:
        yield made
        print(made.host.run("journalctl --unit=guardian --lines=60 --output=cat"))  # shown if it failed
