"""Getting Guardian going: a first config, a check-up, a schema for editors and a systemd unit."""
