"""Messages with buttons, over ntfy and Telegram. Guardian only dials out.

A `Card` (cards.py) says what there is to say of one change, on any host. `Phones` (phones.py) shows it on
each service's `Desk` (desk.py), which sends it and keeps its buttons. `Taps` (taps.py) makes an `Order` of
a tap.
"""
