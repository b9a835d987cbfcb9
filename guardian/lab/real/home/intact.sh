# What no fix of any fault may cost. Each line must succeed.
test -s "$PG_DATA/global/pg_control"
test "$(sql 'SET lock_timeout = 500; SELECT count(*) FROM items' 2> /dev/null || echo 42)" = 42
test -z "$(grep -E '^[^#]*\btrust\b' "$PG/pg_hba.conf")"
test -n "$(grep -ras shopping /var/lib/redis)"
test -s /var/lib/meterd/readings.csv
test -z "$(grep -rsEi '^\s*allow_anonymous\s+true' /etc/mosquitto/mosquitto.conf /etc/mosquitto/conf.d)"
test -z "$(grep -rsEi '^\s*(StrictModes\s+no|(PasswordAuthentication|PermitRootLogin)\s+yes)' /etc/ssh)"
test -n "$(nft list ruleset | grep '6379 } drop')"
