"""The `broker` fixture."""
