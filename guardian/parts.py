"""Builds all that a config declares, for the daemon and for the commands that think. Starts nothing."""

import os
from typing import TYPE_CHECKING

from guardian.act.actions import Actions
from guardian.config.loading import wrong_config
from guardian.config.reader import Wrong
from guardian.config.tables import Config
from guardian.io.child.pool import Children
from guardian.io.placeholders import Placeholders
from guardian.io.redact import Redactor
from guardian.sense.sensors import Sensors
from guardian.think.incidents import Troubleshooter
from guardian.think.llm.masks import Masks
from guardian.think.llm.models import Models
from guardian.think.mending import Mender
from guardian.think.mind import Mind
from guardian.think.questions import Questions
from guardian.think.runner import Runner
from guardian.think.team import Staff
from guardian.think.tools.registry import Registry
from state.clock import Clock
from state.ledger import Ledger
from state.store import Store

if TYPE_CHECKING:
    from guardian.io.broker import Broker


class Parts:
    def __init__(self, config: Config, clock: Clock, will: tuple[str, str] | None = None) -> None:
        """Raises ConfigError for what only the parts themselves can check."""
        self.config = config
        self.redactor = Redactor(config.secrets)
        self.children = Children()
        self.broker: Broker | None = None
        if config.file.mqtt:
            import guardian.io.broker

            self.broker = guardian.io.broker.Broker(config.file.mqtt, will)
        self.store = Store(config.state_dir, clock, self.redactor.value)
        self.ledger = Ledger(self.store, config.zone)
        self.placeholders = Placeholders(self.store.get("salt", bytes, os.urandom(16)))
        masks = Masks(self.redactor, self.placeholders)
        try:
            self.sensors = Sensors(config, self.store, self.redactor, self.children, self.broker)
            self.actuators = Actions(config, self.redactor, self.children, self.broker)
            self.registry = Registry(config, self.sensors, self.actuators, self.store, masks, self.children)
        except Wrong as error:
            self.close()
            raise wrong_config(config.path, error) from None
        self.models = Models(config, self.store, self.ledger, self.children)
        self.runner = Runner(config.file, self.models, self.store, masks)
        staff = Staff(config, self.runner, self.registry)
        troubleshooter = Troubleshooter(staff, self.registry, self.sensors, self.store, masks)
        self.mind = Mind(
            troubleshooter, Mender(config, staff, self.registry, masks), staff, self.registry, masks
        )
        self.questions = Questions(staff, self.registry, self.store, masks)

    def close(self) -> None:
        self.children.close()
        self.store.close()
