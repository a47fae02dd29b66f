import pytest

from playground.serving.errors import ServingError
from playground.serving.queue import Client, FairQueue, Ticket


def joined(queue, *clients):
    tickets = [Ticket(Client(*client.split("/"))) for client in clients]
    for ticket in tickets:
        queue.join(ticket)
    return tickets


def turns(queue, tickets):
    """Who runs, from the first of `tickets` on."""
    order, running = [], tickets[0]
    while running:
        order.append("/".join(filter(None, [running.client.address, running.client.program])))
        assert queue.wait(running, print)
        tickets = [ticket for ticket in tickets if ticket is not running]
        following = next((ticket for ticket in tickets if ticket.position == 1), None)
        queue.leave(running)
        running = following
    return " ".join(order)


@pytest.mark.parametrize(
    ("arrivals", "expected"),
    [("a a a a b c b", "a b c a b a a"), ("a/x a/x a/x a/y a/z b b", "a/x b a/y b a/z a/x a/x")],
)
def test_addresses_take_turns_and_so_do_the_programs_at_one(arrivals, expected):
    queue = FairQueue(20)
    assert turns(queue, joined(queue, *arrivals.split())) == expected
    assert not len(queue)


def test_one_address_cannot_fill_a_shared_queue():
    queue = FairQueue(6, shared=True)
    first, *_ = joined(queue, "a/x", "a/y", "a/z")
    with pytest.raises(ServingError, match="your address holds 3"):
        joined(queue, "a/w")
    joined(queue, "b")
    queue.cancel(first)
    joined(queue, "a/w")
