"""What a path's name, or a file's first lines, say about it."""

import re

_SYSTEM = re.compile(r"/(proc|sys|dev|boot|run/(systemd/(?!generator|system/)|credentials))(/|$)")
_VENDOR = re.compile(r"/(usr/(?!local/|share/nginx/html)|s?bin/|lib\w*/|nix/|snap/)")
# Folders that every program shares, and files that are the host's and no service's.
_SHARED = re.compile(
    r"/|/(etc|home|media|mnt|opt|root|run|srv|tmp|usr|var|s?bin|lib\w*)|/run/(lock|user(/\d+)?)"
    r"|/var/(backups|cache|lib|local|log|mail|opt|spool|tmp)|/usr/local(/(s?bin|etc|lib|share))?"
    r"|/etc/(default|sysconfig|ssl(/certs(/ca-certificates.crt)?|/private)?|systemd(/system|/user)?)"
    r"|/etc/(passwd|group|g?shadow|sudoers(\.d.*)?|fstab|crypttab|localtime|timezone|machine-id|os-release)"
    r"|/etc/(hosts|hostname|resolv\.conf|profile|environment)"
)
_CONFIG = re.compile(
    r"(?i).+\.(conf|cfg|cnf|ini|toml|ya?ml|properties|hcl|rules)|.*(conf|config|settings|options)[\w.-]*\.(json|xml)"
    r"|Caddyfile|Corefile|(.+[_.-])?config|.+rc"
)
_ENVIRONMENT = re.compile(r"(?i)(.*/)((.*\.)?env(\.\w+)?|environment|envvars)|/etc/(default|sysconfig)/[^/]+")
_SCRIPT = re.compile(r".+\.(py|sh|bash|[cm]?js|rb|pl|php|lua)")
_SECRET = re.compile(
    r"(?i).*(\.(key|pem|crt|cer|p12|pfx|jks|gpg|keytab|pub)|_key|^id_\w+|authorized_keys)"
    r"|(.*[._-])?(secrets?|credentials?|tokens?|keys?|(ht|pg)?pass(wd|words?|file)?|pwfile|netrc)"
    r"(\.(txt|json|ya?ml|toml|ini|conf))?"
)
_DATA = re.compile(r"(?i).+\.(log|pid|sock|lock|db|sqlite3?|rdb|aof|wal|csv|jsonl|out|gz|tar|zip|html?)")
_LEFTOVER = re.compile(
    r"(\.guardian-|\.?#).*|.*(~|\.(bak|old|orig|save|sw[a-p]|tmp|disabled|(dpkg|ucf)-\w+|rpm\w+|\d+(\.gz)?))"
    r"|sed\w{6}|\.git|__pycache__|node_modules|\.?venv|README.*|.*(-available|\.(example|sample|md))"
)
_INTERPRETER = re.compile(
    r"(python|pypy|perl|ruby|php|lua|node|nodejs|java|deno|bun)[\d.]*|(ba|da|z|k)?sh|env|busybox|flock|nice|true"
)
_MANAGED = re.compile(
    rb"(?im)^\W*(#|;|//|<!--|/\*).*(ansible[ _]managed|"
    rb"do not (edit|modify) (this file(?! manually!)|by hand|manually)"
    rb"|(managed|generated|maintained|controlled) (by|with|via) "
    rb"(ansible|puppet|chef|salt|cfengine|terraform|nix))"
)


def base(path: str) -> str:
    return path.rpartition("/")[2]


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def is_vendors(path: str) -> bool:
    return bool(_VENDOR.match(path))


def is_shared(path: str) -> bool:
    return bool(_SHARED.fullmatch(path) or _SYSTEM.match(path))


def is_leftover(path: str) -> bool:
    """An editor's or a package manager's spare copy, a rotated log, an example, or a folder of libraries."""
    return bool(_LEFTOVER.fullmatch(base(path)))


def is_interpreter(program: str) -> bool:
    return bool(_INTERPRETER.fullmatch(base(program)))


def is_managed(data: bytes) -> bool:
    """Whether its head says that a tool writes it."""
    return bool(_MANAGED.search(b"\n".join(line[:300] for line in data.split(b"\n", 15)[:15])))


def holds_key(data: bytes) -> bool:
    return bool(re.search(rb"-----BEGIN [A-Z ]*(PRIVATE KEY|CERTIFICATE)", data))


def role_by_name(path: str) -> str:
    """Empty if the name does not say."""
    name = base(path)
    if _SECRET.fullmatch(name):
        return "secret"
    if _SCRIPT.fullmatch(name):
        return "script"
    if _ENVIRONMENT.fullmatch(path):
        return "environment"
    return "config" if _CONFIG.fullmatch(name) else "data" if _DATA.fullmatch(name) else ""
