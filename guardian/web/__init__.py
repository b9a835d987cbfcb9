"""The web page, /metrics and /healthz."""
