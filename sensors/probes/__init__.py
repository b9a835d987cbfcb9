"""Asks a URL, a port, a program, a host, a name server or a file, or waits for a job to call."""
