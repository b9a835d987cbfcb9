"""Follows what the web servers on this host serve."""
