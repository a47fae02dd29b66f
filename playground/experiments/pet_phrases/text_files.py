"""Reads texts and prompts from users' files: prose, tables and chat logs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from playground.errors import PlaygroundError
from playground.experiments.pet_phrases.ranking import ModelText
from playground.experiments.rows import Row, column_key, json_records, name_rows, read_rows
from playground.formats.reading.csv_table import find_header
from playground.preset.encoding import Decoded
from playground.preset.run_limits import Limit

FILES = Limit(200, "files")
_TEXT = Limit(2_000_000, "characters")
_THEIR_PROMPTS = Limit(8_000_000, "characters in prompts")
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
_MARKUP = (".rtf", ".html", ".htm", ".xml", ".pdf")
_TEXT_COLUMNS = ("text", "response", "output", "completion", "reply")
_PROMPT_COLUMNS = ("prompt", "instruction", "question", "input")
_RECENT_TURNS = 4  # of the others' before a reply, which stand for its prompt


def read_texts(file: Decoded, name: str, notes: list[str], *, own: bool = False) -> list[ModelText]:
    """The file's name tells prose from a table or a chat log. Of a chat, `own` takes the user's turns.

    What had to be guessed or left out is added to `notes`. An error names the file.
    """
    notes.extend(filter(None, [file.note]))
    try:
        if not _is_table(name):
            texts = [ModelText(file.text)]
        elif chats := _chats(records := json_records(file.text) or []):
            texts = within_limits("", (each for turns in chats for each in _replies(turns, own)))
            notes += [f"{name}: left out, because {bad}" for bad in records if isinstance(bad, PlaygroundError)][:5]
        else:
            rows = _rows(file.text, name, notes, _TEXT_COLUMNS, _PROMPT_COLUMNS)
            texts = [ModelText(text, "".join(prompt)) for text, *prompt in rows]
        if texts := [each for each in texts if each.text.strip()]:
            return texts
        raise PlaygroundError("it contains no text. Choose another file.")
    except PlaygroundError as error:
        raise PlaygroundError(f"{name}: {str(error).removeprefix('data: ')}") from None


def read_prompts(file: Decoded, name: str, notes: list[str]) -> list[str]:
    """One on each line, or in a table's column."""
    notes.extend(filter(None, [file.note]))
    try:
        if _is_table(name):
            return [prompt for (prompt,) in _rows(file.text, name, notes, (*_PROMPT_COLUMNS, "text"), ())]
    except PlaygroundError as error:
        raise PlaygroundError(f"{name}: {str(error).removeprefix('data: ')}") from None
    return [line.strip() for line in file.text.split("\n") if line.strip()]


def within_limits(place: str, texts: Iterable[ModelText]) -> list[ModelText]:
    """Raises as soon as they come to too much. A chat's replies repeat its start, so a small file can be a lot."""
    kept, written, asked = [], 0, 0
    for each in texts:
        written, asked = written + len(each.text), asked + len(each.prompt)
        _TEXT.check(place, written)
        _THEIR_PROMPTS.check(place, asked)
        kept.append(each)
    return kept


def _is_table(name: str) -> bool:
    if (suffix := PurePath(name).suffix.lower()) in _MARKUP:
        raise PlaygroundError("its formatting would be read as words. Save it as plain text.")
    return suffix in _TABLES


def _rows(text: str, name: str, notes: list[str], needed: Sequence[str], optional: Sequence[str]) -> list[list[str]]:
    """Each row's cell in the first of the `needed` columns that there is, and then in that of the `optional` ones."""
    records = json_records(text)
    if records and all(isinstance(record, str) for record in records):
        return [[str(record)] for record in records]
    if records is None:
        header = find_header(text, lambda cells: len({*needed, *optional} & set(map(column_key, cells))))
        names = set(map(column_key, header.cells if header else ()))
    else:
        names = {column_key(key) for record in records if isinstance(record, Mapping) for key in record}
    if not names & set(needed):
        raise PlaygroundError(f"it has no column called {', '.join(needed[:-1])} or {needed[-1]}. Rename one.")
    columns = [found[0] for kind in (needed, optional) if (found := [each for each in kind if each in names])]
    rows = read_rows(text, columns, nullable=columns)
    if bad := [row for row in rows if _fault(row)]:
        notes.append(f"{name}: left out {name_rows(row.number for row in bad)}, because {_fault(bad[0])}")
    return [["" if cell is None else str(cell) for cell in row.cells.values()] for row in rows if not _fault(row)]


def _fault(row: Row) -> str:
    return row.fault or "a cell is not text." * any(isinstance(cell, list | dict) for cell in row.cells.values())


def _chats(records: list[object]) -> list[list[tuple[str, str]]]:
    """Each as its turns' roles and texts, from OpenAI's `messages` or SillyTavern's lines."""
    objects = [record for record in records if isinstance(record, Mapping)]
    lists = [each["messages"] for each in objects if isinstance(each.get("messages"), list)] or [objects]
    chats = [[turn for message in messages for turn in _turns(message)] for messages in lists]
    return list(filter(None, chats))


def _turns(message: Any) -> Iterator[tuple[str, str]]:
    if isinstance(message, Mapping) and "mes" in message:
        yield "system", str(message.get("name", ""))  # a character's name is no pet phrase
        role = "user" if message.get("is_user") else "system" if message.get("is_system") else "assistant"
        yield role, str(message["mes"])
    elif isinstance(message, Mapping) and "role" in message and "content" in message:
        parts = message["content"] if isinstance(message["content"], list) else [{"text": message["content"] or ""}]
        yield str(message["role"]), "\n".join(str(part.get("text", "")) for part in parts if isinstance(part, Mapping))


def _replies(turns: list[tuple[str, str]], own: bool) -> Iterator[ModelText]:
    """A reply's prompt is the start of the chat and the others' latest turns. Its own earlier replies are not in it."""
    others: list[str] = []
    for role, text in turns:
        if role == ("user" if own else "assistant"):
            yield ModelText(text, "\n".join([*others[:1], *others[1:][-_RECENT_TURNS:]]))
        else:
            others.append(text)
