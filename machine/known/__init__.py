"""How each service looked when it last worked, and what has changed since."""
