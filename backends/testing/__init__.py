"""The contract of a backend as a test, which needs no test runner and no clone: `check(model)`."""

from collections.abc import Iterator
from dataclasses import dataclass

from backends import checked
from backends.checked import ContractError
from backends.errors import first_line
from backends.protocol import Backend, Capabilities
from backends.testing.laws import LAWS, check_partial_rows, check_pieces, check_repeats
from backends.testing.session import BrokenLawError, Reference, Session

__all__ = ["BrokenLawError", "ContractError", "LawOutcome", "check", "outcomes"]


@dataclass(frozen=True)
class LawOutcome:
    """How a model did under one law."""

    law: str
    found: str
    error: Exception | None = None  # None if the law holds


def check(model: Backend, *, reference: Reference | None = None, atol: float | None = None) -> list[LawOutcome]:
    """Raises `ContractError` with every law that the model breaks. Nothing else may use the model meanwhile.

    Its answers are held against its own fresh passes, or against `reference(tokens)`, which gives the logits after
    each of the tokens. The likely tokens' log-probabilities must agree as far as `model.tolerance` lets two passes,
    or with `atol`, every token's logit within that.
    """
    found = list(outcomes(model, reference=reference, atol=atol))
    if broken := [each for each in found if each.error]:
        lines = "".join(f"\n- {each.law}: {each.found}" for each in broken)
        raise ContractError(f"model: {model.name} breaks the contract of a backend.{lines}") from broken[0].error
    return found


def outcomes(model: Backend, *, reference: Reference | None = None, atol: float | None = None) -> Iterator[LawOutcome]:
    """Each law's outcome as soon as it is known. Raises only for a model that lacks a member or has a wrong one."""
    capabilities = Capabilities.of(checked.backend(model))
    for name, law in LAWS.items():
        if law is check_partial_rows and capabilities.longest_top is None:
            continue
        try:
            session = Session(model, reference, atol)
            yield LawOutcome(name, law(session) or session.verdict())
        except Exception as error:
            known = isinstance(error, BrokenLawError | ContractError)
            yield LawOutcome(name, str(error) if known else f"{type(error).__name__}: {first_line(error)}.", error)
            if law in (check_pieces, check_repeats):  # the others would all fail for the same reason
                return
