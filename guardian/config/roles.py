"""The workers that ship, and the names of the built-in tools."""

import msgspec

from guardian.config.tables import Config, Role

ALL_ACTIONS = "actions"
FILE_TOOLS = ("read_file", "search_files")
SENSORS_OWN = "(of the sensors)"  # stands for the tools that sensors offer, as no tool can have this name
INSPECT_HOST, RUN_EVIDENCE = HOST_TOOLS = "inspect_host", "run_evidence"  # an action may take their names
SENSOR_TOOLS = ("read_sensor", "read_log", SENSORS_OWN, *HOST_TOOLS)
HISTORY_TOOLS = ("read_history", "read_journal")
EVIDENCE_TOOLS = (*SENSOR_TOOLS, *HISTORY_TOOLS)
AUDIT_TOOLS = ("failed_logins", "listening_ports", "file_permissions", "find_secrets")
LIST_PROCESSES = "list_processes"  # the `host` sensor's own, which a role may name even without one
READ_TOOLS = {*FILE_TOOLS, *EVIDENCE_TOOLS, *AUDIT_TOOLS, LIST_PROCESSES, "fetch_url", "run_check"}
RESERVED_TOOLS = {
    *READ_TOOLS,
    ALL_ACTIONS,
    "escalate",
    "choose",
    "delegate",
    "finish",
    "consent",
    "object",
} - {*HOST_TOOLS}

BUILT_IN_ROLES = {
    "coder": Role(
        description="reads and edits files, and runs the declared check",
        instructions="Read the file first. Make the smallest change that does the task.",
        tools=(*FILE_TOOLS, "run_check", ALL_ACTIONS),
    ),
    "researcher": Role(
        description="reads logs, history and files, and changes nothing",
        instructions="Find the facts that the task asks for, and say where each came from.",
        tools=(*EVIDENCE_TOOLS, *FILE_TOOLS, "fetch_url"),
    ),
    "security": Role(
        description="looks at failed logins, listening ports, file permissions and secrets in files",
        instructions="Look for what exposes a service, weakens a login or leaks a secret.",
        tools=(*AUDIT_TOOLS, "read_file"),
        reviews=True,
    ),
}


def team_of(config: Config, team: bool | tuple[str, ...]) -> dict[str, Role]:
    roles = dict(BUILT_IN_ROLES)
    for name, role in config.file.role.items():
        given = {key: value for key, value in msgspec.structs.asdict(role).items() if value not in (None, "")}
        roles[name] = msgspec.structs.replace(
            roles.get(name, Role(tools=EVIDENCE_TOOLS + FILE_TOOLS)), **given
        )
    return {name: role for name, role in roles.items() if team is True or name in (team or ())}
