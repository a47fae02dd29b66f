"""The errors that users meet. They live here because `backends` may not import `playground`."""

# By class name: huggingface_hub, its HTTP client and transformers each wrap the others' exceptions.
_LOAD_FAILURES = {
    "GatedRepoError": "it is gated. Accept its licence on its Hugging Face page, then run `hf auth login`.",
    "RepositoryNotFoundError": (
        "there is no such folder, and Hugging Face shows no such model. Check the spelling; for a private model, run "
        "`hf auth login`."
    ),
    "RemoteEntryNotFoundError": "the repository has no such file. Check the file's name on its Hugging Face page.",
    "HFValidationError": "there is no such folder, and it is not a Hugging Face name. Write owner/repo or a path.",
    "HfHubHTTPError": "Hugging Face refused it. Check the spelling; for a gated or private model, run `hf auth login`.",
    **dict.fromkeys(
        ["LocalEntryNotFoundError", "OfflineModeIsEnabled", "ConnectError", "ConnectTimeout"],
        "it is not on this machine and Hugging Face cannot be reached. Check the network, or give a local path.",
    ),
    **dict.fromkeys(
        ["OutOfMemoryError", "MemoryError"], "it does not fit in memory. Choose a smaller model or a GGUF file."
    ),
}


class PlaygroundError(Exception):
    """Something the user can mend. The message names the field, the cause and the remedy."""


class NoMemoryError(PlaygroundError):
    """A runtime could not allocate the weights, a cache or a forward pass."""


def first_line(error: BaseException) -> str:
    """A library's own account of a failure, short enough to quote in a message."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__


def load_failure(name: str, error: BaseException) -> PlaygroundError:
    """An error for the user, with the cause and remedy that fit the types in `error`'s chain of causes."""
    kinds: set[str] = set()
    link: BaseException | None = error
    while link is not None:
        kinds.update(kind.__name__ for kind in type(link).__mro__)
        status = getattr(getattr(link, "response", None), "status_code", 0)
        if status == 429 or status >= 500:
            return PlaygroundError(
                f"model: cannot load {name}: Hugging Face cannot be reached just now (HTTP {status}). Try again later."
            )
        link = link.__cause__ or link.__context__
    cause = next((cause for kind, cause in _LOAD_FAILURES.items() if kind in kinds), None)
    cause = cause or f"{first_line(error)}. Check that its files are whole and that it is a causal language model."
    return PlaygroundError(f"model: cannot load {name}: {cause}")
