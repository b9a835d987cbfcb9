import socket

import pytest

from guardian.lab.broker import free_port


@pytest.mark.parametrize("equals", ["false", '"Down"'])
def test_a_service_is_said_to_be_down_or_up(home, equals):
    port = free_port()
    home.configure(
        f'[sensor.db]\ntype = "tcp"\nhost = "127.0.0.1"\nport = {port}',
        f'[rule.db_down]\nwatch = "db"\nequals = {equals}',
    )
    home.start()
    assert home.see("opened")["text"] == "db is down"
    with socket.create_server(("127.0.0.1", port), backlog=1024):
        assert "db is up" in home.see("closed")["text"]
