"""Many hosts on one broker. One Guardian is the head, and only it may give orders or read details.

Each host has its own keys (keys.py), and knows whom it trusts (roster.py). All that crosses the broker is a
signed letter (letters.py), which post.py carries and answers. A `Node` (node.py) is the daemon's part: it
reports (reporting.py), obeys (obeying.py), hears the others (roll.py) and misses them (watch.py). A member
passes its news on (relay.py) to the head (head.py). Only an enrolled host imports this package.
"""
