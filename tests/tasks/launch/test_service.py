"""Helper servers on loopback."""

from gpulake.tasks.launch.server import free_port, is_taken


def test_a_free_port_is_not_given_out_again_while_its_server_starts():
    ports = [free_port() for _ in range(500)]
    assert len(set(ports)) == 500
    assert not is_taken(ports[0])
