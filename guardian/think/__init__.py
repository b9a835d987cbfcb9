"""From a problem to a proposed change."""
