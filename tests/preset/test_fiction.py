"""The gallery's fiction preset bans stock phrases, and leaves plain storytelling alone."""

from playground.operations.banned_text import FindBannedRequest
from playground.operations.request import Resources
from playground.preset.gallery import gallery_preset

PLAIN = """It was not yet light when the carter knocked. I did not know him, but my aunt did, and she let him in. He
was not tall. His eyes were red from the wind, and he shivered so much that she sat him down by the stove,
where he caught his breath. "It's just the cold," he said. "No, no, just tea." She smiled at that, for she
had a good heart and no small sense of her own cooking, and his stomach was louder than his voice.

We learned little that morning. The sun rose behind the well-known hills, the shadows drew back across the
yard, and the air smelled of wet straw. He had been two days on the journey, by the worst-kept road in the
county, and his horse had gone lame at the ford. There was a silence. Then he took a letter from his coat,
and said that my uncle's last will and testament was in it, and that he was sorry. My aunt did not weep, but
her hand shook. She read it twice in a whisper. It was only a page long, and it was about the mill. For a
moment I thought she would burn it; I was afraid, and my heart beat fast.

- One tapestry, worn
- Two chairs

That was all that came to us. We lived there for nine years more, and I never saw the carter again."""


def banned(text):
    found = FindBannedRequest.read({"preset": gallery_preset("fiction"), "texts": [text]}).ask(Resources())
    return [each.text for each in found.matches]


def test_plain_prose_with_the_same_words_has_no_match():
    assert banned(PLAIN) == []


def test_stock_phrases_match_in_their_usual_forms():
    text = "Her heart pounded in her chest—it was not just fear, but awe - and little did the boy know."
    assert banned(text) == ["heart pounded in her chest", "—", "not just fear, but", " - ", "little did the boy know"]
