"""From a proposed change to a checked one."""
