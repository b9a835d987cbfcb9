"""Guardian looks after a home lab: it senses, thinks, acts and checks that it worked."""
