"""Follows the containers of Docker and Podman."""
