# What the set-up, and every script of a fault, may use.
PG=$(echo /etc/postgresql/*/main)
PG_VERSION=$(basename "${PG%/main}")
PG_UNIT=postgresql@$PG_VERSION-main
PG_DATA=/var/lib/postgresql/$PG_VERSION/main
SITES=/etc/nginx/sites-available
UNITS=/etc/systemd/system

# swap FILE OLD NEW: edits the file in place, and fails if it does not hold OLD.
swap() {
    local text
    text=$(< "$1")
    [[ $text == *"$2"* ]] || { echo "$1 does not hold: $2"; return 1; }
    printf '%s\n' "${text/"$2"/"$3"}" > "$1"
}

# bounce UNIT...: restarts them as an owner would after an edit, whether they come up or not.
bounce() {
    systemctl reset-failed "$@" 2> /dev/null || true
    systemctl restart "$@" || true
}

# drop_in UNIT NAME LINE...: adds settings to a service.
drop_in() {
    mkdir -p "$UNITS/$1.service.d"
    printf '%s\n' '[Service]' "${@:3}" > "$UNITS/$1.service.d/$2.conf"
    systemctl daemon-reload
}

# service NAME LINE...: makes and starts a new one.
service() {
    printf '%s\n' '[Service]' "${@:2}" '[Install]' WantedBy=multi-user.target > "$UNITS/$1.service"
    systemctl enable --quiet --now "$1" || true
}

# program PATH: writes one from standard input.
program() { install -D -m 755 <(cat) "$1"; }

# soon COMMAND...: tries it for half a minute.
soon() {
    for _ in {1..100}; do "$@" && return; sleep 0.3; done
    return 1
}

# fill FILE [LINE]: appends that line, or random bytes, until the disk is full.
fill() {
    for _ in 1 2; do  # ext4 gives back some room once the first lot is written
        if [ $# = 2 ]; then yes "$2"; else cat /dev/urandom; fi >> "$1" 2> /dev/null || true
        sync -f "$1"
    done
    fallocate --keep-size --offset "$(stat -c %s "$1")" --length 1M "$1" 2> /dev/null || true  # the last crumbs
}

# certify NAME DAYS: a certificate from the home's own authority. With -1 days it has expired.
certify() {
    local at=/etc/ssl/home
    openssl req -new -key $at/pantry.key -subj "/CN=$1" -addext "subjectAltName=DNS:$1" |
        openssl x509 -req -CA $at/ca.crt -CAkey $at/ca.key -copy_extensions copy -days "$2" -out $at/pantry.crt
}

crash() { systemctl kill --signal=KILL "$@"; }
not() { ! "$@"; }  # unlike `!`, it ends a script when it fails
sql() { runuser -u postgres -- "/usr/lib/postgresql/$PG_VERSION/bin/psql" -qAt -v ON_ERROR_STOP=1 -d "${2:-pantry}" -c "$1"; }
as_lab() { runuser -u lab -- env XDG_RUNTIME_DIR="/run/user/$(id -u lab)" "$@"; }
compose() { DOCKER_HOST=unix:///run/podman/podman.sock docker-compose --file /opt/wiki/docker-compose.yml "$@"; }
