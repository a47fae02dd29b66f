import pytest
import torch

from playground.serving.errors import as_user_error


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (MemoryError("secret"), "out_of_memory"),
        (torch.OutOfMemoryError("secret"), "out_of_memory"),
        (KeyError("secret prompt about being out of memory"), "internal_error"),
    ],
)
def test_an_unexpected_error_is_judged_by_its_class_and_never_quoted(error, code):
    shown = as_user_error(error)
    assert (shown.code, "secret" in str(shown)) == (code, False)
