"""A preset's prompt as the text that the model sees, and as tokens, less what healing takes back."""

import secrets
from bisect import bisect_right
from datetime import datetime
from itertools import accumulate

from backends import Backend, Tokens, Vocabulary
from backends.protocol import shared_length
from playground.chat.control_tokens import control_tokens, part, unmarked
from playground.chat.framing import Framing, learn_framing
from playground.chat.prompt_text import chat_turns, own_prompt, raw_memory, raw_prompt
from playground.chat.samples import samples_for
from playground.chat.splitter import Splitter
from playground.engine.compiling.conversation import Conversation, mark_reply
from playground.engine.compiling.lengths import check_fits
from playground.engine.compiling.segment import Segment
from playground.engine.compiling.thought import ReplyShape, closer
from playground.engine.compiling.window import PromptLayout
from playground.errors import PresetError
from playground.preset.cells import plain_spans
from playground.preset.rules import NegativePrompt
from playground.preset.schema import Preset
from playground.runs.result import Result
from playground.steering.bias.spelling import check_ids
from playground.steering.context import Context, decode
from playground.steering.select import Option

_FLAG = str(10**17 + secrets.randbelow(9 * 10**17))  # shows where a template and a tokenizer put a place in a text


def with_date(preset: Preset, vocabulary: Vocabulary, date: str = "") -> Preset:
    """Records `date`, or else the present, if the chat template will read it. The run can then be repeated."""
    template = vocabulary.chat_template
    if preset.template_date or preset.prompt_format != "chat" or not (template and template.reads_date):
        return preset
    return preset.replace(template_date=date or datetime.now().isoformat(timespec="seconds"))


def mark_cells(text: str, preset: Preset, vocabulary: Vocabulary) -> str:
    """A raw prompt or a feed holds control tokens, except in the preset's `plain_text`."""
    return control_tokens(vocabulary).mark_within(text, plain_spans(preset, text)) if preset.plain_text else text


class Prompter:
    """Renders the prompt, and the variations of it that negative prompts and pmi need.

    `text` is the prompt as the model reads it. Every other text that it gives has the marks of `control_tokens`.
    """

    def __init__(self, preset: Preset, vocabulary: Vocabulary) -> None:
        self.warnings: list[str] = []
        self._preset = preset
        self._vocabulary, self._control = vocabulary, control_tokens(vocabulary)
        self._chat = preset.prompt_format == "chat"
        parts = [preset, *(entry for entry in preset.script if entry.enabled)]
        self._constrained = any(each.constraints for each in parts)
        samples = samples_for(vocabulary, preset.template_variables)
        self._framing = samples.learned(learn_framing) if vocabulary.chat_template else Framing()
        self._conversation = Conversation(preset, samples, self.warnings) if self._chat else None
        if not self._chat and (preset.system or preset.history):
            self.warnings.append("system, history: a raw prompt has neither, so they were not used. Choose chat.")
        self.marked = self._render(self._typed(own_prompt(preset)), preset.system)
        self.text, self.prefill = unmarked(self.marked), self._typed(preset.prefill)
        if self._chat:
            self.prefill = mark_reply(preset.prefill, self._framing.open_in(self.text), preset, samples)
        check_ids("exact_ids", preset.exact_ids, vocabulary)
        self._exact = vocabulary.decode(preset.exact_ids).decode(errors="replace")
        if not (self.text + preset.prefill).endswith(self._exact):
            raise PresetError(
                "exact_ids", "with this model's tokenizer, these ids do not match the end of the prompt. Remove them."
            )

    def restore(self, old: Result) -> None:
        """Goes back to an earlier run's prompt, which other tools, or another day, would render otherwise."""
        recorded, prefill = old.prompt_text, self._preset.prefill
        given = decode(self._vocabulary.decode(self._preset.prefill_ids))[0]
        if not (given and recorded.startswith(self.text + prefill)):
            self.text = recorded.removesuffix(prefill + given)
        marked = self._control.mark_as(recorded, [*old.prompt_ids, *self._vocabulary.encode(old.healed)])
        self.marked = part(marked, 0, len(self.text))
        self.prefill = part(marked, len(self.text), len(self.text + prefill))

    def shape(self, steering: Preset) -> ReplyShape:
        """Of the reply on one side, whose rules are `steering`."""
        preset, text = self._preset, self.text
        framing = self._framing if self._chat else Framing(self._framing.own)
        may_speak = "tools" in steering.constraints and steering.tools is not None and steering.tools.choice == "auto"
        waits = not steering.constraints or may_speak or (self._chat and preset.thinking)
        scripted = any(entry.enabled for entry in preset.script)
        is_closed = any(thought.is_closed(text) for thought in framing.thoughts) and not framing.lead
        return ReplyShape(
            Splitter(framing, len(text), framing.open_in(text) if waits or scripted else None),
            is_turn=self._chat and not scripted,
            may_think=waits and not scripted,
            is_closed=is_closed or bool(framing.lead and text.endswith(framing.lead)),
            given=len(text + preset.prefill),
        )

    def encode(self, marked: str) -> Tokens:
        """A text that ends as the prompt does gets the same `exact_ids`."""
        text, vocabulary = unmarked(marked), self._vocabulary
        ending = self._preset.exact_ids if text.endswith(self._exact) else []
        before = part(marked, 0, len(text) - len(self._exact)) if ending else marked
        if self._preset.add_bos:
            tokens = vocabulary.encode_prompt(before, chat=self._chat)
        else:
            tokens = tuple(vocabulary.tokenize(before, True)) if before else ()
        return (*self._control.without_marks(tokens), *ending) or (vocabulary.start_id,)

    def typed_spans(self) -> list[tuple[int, int]]:
        """Where `text` holds what the preset says, as opposed to the words of a chat's template."""
        if self._conversation is None:
            return [(0, len(self.text))]
        turns = chat_turns(self._preset, own_prompt(self._preset), self._preset.system)
        return list(self._conversation.locate(turns, self.text))

    def negative(self, name: str, rule: NegativePrompt) -> str:
        """For a mode that has a text."""
        prompt, system, text = self._typed(own_prompt(self._preset)), self._preset.system, self._typed(rule.text)
        if rule.mode == "replace":
            return self._render(text, system)
        if rule.mode == "system" and self._chat:
            return self._render(prompt, text, replaces_system=True)
        if rule.mode == "system":
            self.warnings.append(f"{name}: a raw prompt has no system message, so the text was put before the prompt.")
        return self._render(f"{text} {prompt}" if prompt and text else text or prompt, system)

    def domain(self, text: str) -> str:
        return self._render(self._typed(text), self._preset.system)

    def flagged(self) -> str:
        """With `_FLAG` where a raw prompt's own text begins, or before each user's message and after the last."""
        preset = self._preset
        if self._conversation is None:
            return self._render(_FLAG, "")
        turns = chat_turns(preset, own_prompt(preset), preset.system)
        asking = [at for at, turn in enumerate(turns) if turn.role == "user" and turn.content.strip()]
        for at in asking:
            text, words = turns[at].content, turns[at].content.strip()
            text = text.replace(words, _FLAG + words + _FLAG * (at == asking[-1]), 1)
            turns[at] = turns[at].model_copy(update={"content": text})
        text = self._conversation.render(turns)
        return text + self._before_answer(text)

    def _typed(self, text: str) -> str:
        """One of the preset's own texts. A chat's are marked later, turn by turn."""
        return text if self._chat else mark_cells(text, self._preset, self._vocabulary)

    def _render(self, prompt: str, system: str, *, replaces_system: bool = False) -> str:
        if self._conversation is None:
            memory = raw_memory(self._typed(self._preset.memory))
            return memory + self._control.mark(raw_prompt(self._preset, "")) + prompt
        text = self._conversation.render(chat_turns(self._preset, prompt, system, replaces_system=replaces_system))
        return text + self._before_answer(text)

    def _before_answer(self, text: str) -> str:
        """What the prompt must end with, where a constraint or a prefill begins the answer at once."""
        preset, framing = self._preset, self._framing
        at_once = self._constrained and not (preset.thinking and not preset.script)
        thought = framing.open_in(text)
        closing = closer(thought).closing + closer(thought).gap if thought and at_once else ""
        begun = Splitter(framing, 0).split(preset.prefill)
        has_markers = begun.thought or begun.answer_start or (preset.prefill and begun.phase == "unknown")
        if "tools" in preset.constraints or has_markers or (thought and not closing):
            return closing
        return closing + framing.lead if at_once or preset.prefill else closing


class PromptTokens:
    """`given` is the context before `prefill_ids`. `options` are those of a select that comes right after it."""

    def __init__(
        self, prompter: Prompter, preset: Preset, first: Segment, model: Backend, recorded: Tokens | None = None
    ) -> None:
        """`first` is the first segment that adds anything. `recorded` are the tokens that an earlier run kept."""
        self._prompter, self._model, self._preset = prompter, model, preset
        self._vocabulary = vocabulary = model.vocabulary
        self.options: list[Option] = []
        text = prompter.text + preset.prefill
        check_fits("prompt", [text], model, preset)
        tokens = prompter.encode(prompter.marked + prompter.prefill)
        alone = prompter.encode(prompter.marked) if preset.prefill else tokens
        count = 0
        if preset.prefill_ids:
            count = self._healed_before(preset.prefill_ids, first, text, tokens)
        elif first.settings.max_tokens and not first.feed:
            count, self.options = first.take_back(text, tokens, vocabulary)
        if recorded is not None and count != (healed_then := len(tokens) - shared_length(tokens, recorded)):
            count, self.options = healed_then, []
        kept = tokens[: len(tokens) - count]
        reply_token = shared_length(alone, kept)
        self._taken_back = vocabulary.decode(alone[reply_token:])
        if not kept:
            kept, reply_token = (vocabulary.start_id,), 1
        healed = vocabulary.decode(tokens[len(tokens) - count :])
        self.given = Context(kept, text, reply_token, len(prompter.text), healed=healed)

    def followed_by(self, tokens: list[int]) -> Context:
        """The context after some of the `prefill_ids`."""
        return self.given.extend(tokens, self._vocabulary.decode(tokens)) if tokens else self.given

    def negative(self, name: str, rule: NegativePrompt) -> Tokens:
        """What a negative prompt's sequence has before the reply."""
        prompt = self.given.tokens[: self.given.reply_token]
        if rule.mode == "last_token":
            return prompt[-1:] or (self._vocabulary.start_id,)
        if rule.mode == "same":
            return prompt
        text = self._prompter.negative(name, rule)
        check_fits(name, [unmarked(text)], self._model, self._preset)
        return prompt if text == self._prompter.marked else self._alike(text, self._taken_back)

    def layout(self) -> PromptLayout:
        """Where trimming may cut. The places are found in the tokens' own bytes, as a tokenizer may rewrite text."""
        vocabulary, given = self._vocabulary, self.given
        tokens = given.tokens[: given.reply_token]
        parts = vocabulary.decode(self._prompter.encode(self._prompter.flagged())).split(_FLAG.encode())
        flagged, real = b"".join(parts), vocabulary.decode(tokens) + self._taken_back
        # A resumed run's prompt may differ from today's, as in the tools that it lists.
        same_start, same_end = shared_length(flagged, real), shared_length(flagged[::-1], real[::-1])
        offsets = [
            at if at <= same_start else at + len(real) - len(flagged)
            for at in accumulate(map(len, parts[:-1]))
            if at <= same_start or at >= len(flagged) - same_end
        ]
        ends = list(accumulate(len(vocabulary.pieces[token]) for token in tokens))
        places = sorted(bisect_right(ends, at) for at in offsets)
        if self._preset.prompt_format == "raw":
            head = max([*places, int(given.tokens[0] in vocabulary.special_ids)])
            return PromptLayout(head, (), head, head)
        if len(places) < 2:
            return PromptLayout(len(tokens), (), len(tokens), len(tokens))
        return PromptLayout(places[0], tuple(places[:-1]), places[-1], len(tokens))

    def domain(self, text: str, taken_back: bytes) -> Tokens:
        """The neutral prompt of a pmi select."""
        return self._alike(self._prompter.domain(text), taken_back)

    def _alike(self, text: str, taken_back: bytes) -> Tokens:
        """Another prompt's tokens, less the same ending that healing took from the real one."""
        tokens = self._prompter.encode(text)
        for count in range(1, min(len(tokens), len(taken_back)) + 1):
            if self._vocabulary.decode(tokens[-count:]) == taken_back:
                return tokens[:-count] or (self._vocabulary.start_id,)
        return tokens

    def _healed_before(self, prefill_ids: list[int], first: Segment, text: str, tokens: Tokens) -> int:
        """The run that `prefill_ids` continue took tokens back from the prompt, if they write that text again."""
        vocabulary = self._vocabulary
        count, _ = first.take_back(text, tokens, vocabulary)
        taken = vocabulary.decode(tokens[len(tokens) - count :])
        if not first.constraint:
            return count if vocabulary.pieces[prefill_ids[0]].startswith(taken) else 0
        written = vocabulary.decode(prefill_ids)  # a constraint may cut it into several tokens
        return count if written.startswith(taken) or taken.startswith(written) else 0
