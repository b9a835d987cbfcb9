"""The tutorial, and then the cookbook's recipe for [discover], as a reader would type them."""

from guardian.lab.host.guest import CONFIG, STATE
from tests.host.manual import blocks

TUTORIAL = "docs/tutorial.md"
SOON = 'for = "1s"'  # so that the test does not wait 30 s for each fault


def test_the_tutorial_and_monits_usual_checks(guest):
    run = guest.host.run

    def has(kind, rule):
        return any(event["rule"] == rule for event in guest.events(kind))

    # The default state folder is the one in which the guest looks for events.
    run(f"mkdir -p {STATE} /root/.local/state; ln -s {STATE} /root/.local/state/guardian")
    run(blocks("1. Install and start it", TUTORIAL)[1])
    run(f"""sed -i 's/^for = "30s"/{SOON}/' {CONFIG}; guardian reload; guardian arm""")
    guest.wait(lambda: run(f"grep -rls /etc/nginx/nginx.conf {STATE}/known-good", status=None))

    run(blocks("3. Break something", TUTORIAL)[0], status=1)
    change = guest.see("pending")["change"]
    assert "put back /etc/nginx/nginx.conf, then restart nginx.service" in run("guardian status")
    run(blocks("4. Approve the fix", TUTORIAL)[0].replace("0399905da9", change))
    guest.see("verified")
    assert len(guest.events("opened")) == 1

    step = "5. Add a rule of your own", TUTORIAL
    run(f"cat >> {CONFIG} <<'END'\n{blocks(*step, 'toml')[0]}END\n{blocks(*step)[0]}")
    assert "added rule.backup_old" in run("guardian check; guardian reload")
    guest.wait(lambda: has("opened", "backup_old"))
    run("touch /srv/backups/old.tar.gz")
    guest.wait(lambda: has("closed", "backup_old"))

    recipe = blocks("Monit's usual checks", "docs/cookbook.md", "toml")[1]
    guest.host.write(CONFIG, recipe.replace("[discover]", f"[discover]\n{SOON}").replace("500", "50"))
    run("guardian reload")
    guest.wait(lambda: guest.status()["subjects"].get("unit:nginx.service") == {"state": "ok"})
    run("redis-cli config set save ''; redis-cli setrange large 60000000 x")
    run("systemctl kill --signal=KILL nginx")
    guest.wait(lambda: has("verified", "redis_large") and len(guest.events("verified")) == 3)
    assert len(guest.events("pending")) == 1
    run("systemctl is-active nginx")
