"""Why a part of the host is broken, worked out by code from what can be read."""
