"""Every tool that an incident, a goal, a question or a team can be given, and which of them gets which."""

from collections.abc import Iterable

from actuators import process
from actuators.base import Arguments, FileScope, Outcome
from guardian.act.actions import Actions
from guardian.config import roles
from guardian.config.loading import must_exist
from guardian.config.reader import Wrong
from guardian.config.tables import Config, Role
from guardian.think.briefs import Brief
from guardian.think.llm.masks import Masks
from guardian.think.tools.audits import audit_tools, fetch_tool
from guardian.think.tools.base import Tool, reader
from guardian.think.tools.files import Files
from guardian.think.tools.inspections import Inspections
from guardian.think.tools.observations import Observations
from guardian.think.tools.proposals import Proposals
from plumbing.tools import Lookup, Offload, schema
from sensors.base import Sensor
from state.store import Store

CHECK_SECONDS = 120

FOR_DIAGNOSES = roles.SENSOR_TOOLS
FOR_INCIDENTS = (*roles.SENSOR_TOOLS, *roles.FILE_TOOLS)
FOR_GOALS = (*roles.FILE_TOOLS, *roles.SENSOR_TOOLS)
FOR_QUESTIONS = (*roles.EVIDENCE_TOOLS, *roles.FILE_TOOLS)
FOR_WORKERS = (*roles.HISTORY_TOOLS, *roles.AUDIT_TOOLS)  # beside those that one model alone would have


class Registry:
    def __init__(
        self,
        config: Config,
        sensors: dict[str, Sensor],
        actuators: Actions,
        store: Store,
        masks: Masks,
        children: Offload,
    ) -> None:
        """Raises Wrong."""
        self._actuators, self._store = actuators, store
        self._masks, self._children = masks, children
        self.all_actions = tuple(actuators)
        self.observations = Observations(sensors, store, config.zone, masks)
        self.inspections = Inspections(config, store, masks)
        self._config = config
        self.lookups: dict[str, Lookup] = {}
        taken = (roles.RESERVED_TOOLS - {roles.LIST_PROCESSES}) | actuators.keys()
        for name, sensor in sensors.items():
            for lookup in sensor.tools():
                if lookup.name in taken:
                    raise Wrong(f"sensor.{name}", f'its tool "{lookup.name}" has the name of another tool')
                self.lookups.setdefault(lookup.name, lookup)  # two `host` sensors list the same processes
        known = {roles.ALL_ACTIONS, *roles.READ_TOOLS, *self.lookups, *actuators} - {roles.SENSORS_OWN}
        for name, role in config.file.role.items():
            for tool in role.tools or ():
                must_exist(f"role.{name}.tools", tool, "tool", known)

    def files(self, actions: Iterable[str]) -> Files:
        trees = [tree for name in actions if (tree := self._actuators[name].tree)]
        return Files(trees, self._masks)

    def proposals(self, brief: Brief, situation: str) -> Proposals:
        return Proposals(brief, situation, self._actuators, self._store, self._masks)

    def readers(self, names: Iterable[str], actions: Iterable[str] = ()) -> list[Tool]:
        """Those of them that have something to read. The files are those in reach of `actions`."""
        files = self.files(actions)
        tools = [
            *self.observations.tools(),
            *map(self.observations.tool_for, self.lookups.values()),
            *self.inspections.tools(),
            *Files(files.trees + self._readable_trees(), self._masks).tools(),
            *audit_tools(self.observations, files, self._masks, self._children),
        ]
        return [tool for name in self._spelled_out(names) for tool in tools if tool.name == name]

    def _readable_trees(self) -> list[FileScope]:
        from actuators.files.tree import Tree

        return [
            Tree(*((path, ["**"]) if path.is_dir() else (path.parent, [path.name])), self._config.own_files())
            for path in self._config.file.evidence.paths
        ]

    def for_role(self, role: Role, shared: list[Tool]) -> list[Tool]:
        """A worker's share of its manager's tools."""
        names = self._spelled_out(role.tools or ())
        fetch = [fetch_tool(role.urls, self._masks, self._children)] if role.urls else []
        return list({tool.name: tool for tool in (*shared, *fetch) if tool.name in names}.values())

    def _spelled_out(self, names: Iterable[str]) -> list[str]:
        groups = {roles.ALL_ACTIONS: self.all_actions, roles.SENSORS_OWN: tuple(self.lookups)}
        return [each for name in names for each in groups.get(name, [name])]

    def run_check(self, argv: tuple[str, ...]) -> Outcome:
        return process.run(argv, self._config.folder, CHECK_SECONDS, mask=self._masks.redact)

    def check_tool(self, argv: tuple[str, ...]) -> Tool:
        def check(_arguments: Arguments) -> Outcome:
            outcome = self.run_check(argv)
            return Outcome(outcome.status, self._masks.hide(outcome.text))

        return reader("run_check", "Run the goal's check.", schema(), check)
