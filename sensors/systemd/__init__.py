"""The `systemd` sensor: the units of the system and of its users."""
