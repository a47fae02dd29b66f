from typing import get_args

from playground.api.errors import STATUSES
from playground.serving.errors import ErrorCode


def test_every_code_of_the_service_has_a_status():
    assert STATUSES.keys() == set(get_args(ErrorCode))
