"""What runs on this host, read from systemd, the container engine and /proc."""
