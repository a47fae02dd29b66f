"""From a name to a GGUF model's files. A function stands in for Hugging Face."""

import hashlib
from pathlib import Path

import httpx2
import huggingface_hub
import pytest

from backends import PlaygroundError, load_model
from playground import Preset, generate
from tests.support.gguf_files import random_gguf
from tests.support.optional import need_llama_cpp

need_llama_cpp()

from backends.llama_cpp.files import find_files  # noqa: E402

PRESET = Preset(prompt="the cat", seed=0, max_tokens=3)
SPLIT = [f"Q8_0/Cat-Q8_0-0000{number}-of-00002.gguf" for number in (1, 2)]
FILES = [
    *SPLIT,
    *(f"Cat-{tag}.gguf" for tag in ("Q4_K", "Q4_K_M", "IQ4_XS", "BF16", "UD-Q2_K_XL", "Q6_K", "UD-Q6_K", "Q5_0")),
    *("Cat-Q5_0-00001-of-00002.gguf", "Cat-Q5_0-00002-of-00002.gguf"),
    *("cat.f16.gguf", "mmproj-F16.gguf", "mtp-Cat-Q4_K_M.gguf", "old/cat_q4_0.gguf", "IQ1_S/Cat.gguf"),
    *("Cat-1B-Q3_K_S.gguf", "Cat-7B-Q3_K_S.gguf", "README.md"),
]


@pytest.fixture
def repository(hub):
    """Serves owner/repo with some files' contents. Gives the list of the files that are downloaded."""

    def serve(files, commit="a" * 40):
        downloads = []

        def answer(request):
            if request.url.path == "/api/models/owner/repo/tree/main":
                return httpx2.Response(200, json=[{"type": "file", "path": n, "size": 4, "oid": "0"} for n in files])
            name = request.url.path.removeprefix("/owner/repo/resolve/main/")
            if name not in files:
                return httpx2.Response(404, headers={"X-Error-Code": "EntryNotFound"})
            downloads.extend([name] * (request.method == "GET"))
            headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha256(name.encode()).hexdigest()}
            return httpx2.Response(200, headers=headers, content=files[name])

        hub(answer)
        return downloads

    return serve


@pytest.fixture
def parts(tmp_path):
    random_gguf(tmp_path / "Cat-Q8_0.gguf", parts=3)
    return sorted(tmp_path.glob("*-of-00003.gguf"))


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ("Q4_K_M", ["Cat-Q4_K_M.gguf"]),
        ("q4_k", ["Cat-Q4_K.gguf"]),
        ("F16", ["cat.f16.gguf"]),
        ("Q4_0", ["old/cat_q4_0.gguf"]),
        ("iq1_s", ["IQ1_S/Cat.gguf"]),
        ("Q2_K_XL", ["Cat-UD-Q2_K_XL.gguf"]),
        ("Q6_K", ["Cat-Q6_K.gguf"]),
        ("UD-Q6_K", ["Cat-UD-Q6_K.gguf"]),
        ("Q5_0", ["Cat-Q5_0.gguf"]),
        ("7b-q3_k_s", ["Cat-7B-Q3_K_S.gguf"]),
        ("q8_0", SPLIT),
        (SPLIT[1], SPLIT),
        ("cat-q8_0-00002-of-00002.gguf", SPLIT),
        ("CAT_Q4_0.gguf", ["old/cat_q4_0.gguf"]),
    ],
)
def test_only_the_files_that_are_meant_are_downloaded(repository, wanted, expected):
    downloads = repository(dict.fromkeys(FILES, b"GGUF"))
    assert [path.name for path in find_files(f"owner/repo:{wanted}")] == [Path(file).name for file in expected]
    assert downloads == expected


@pytest.mark.parametrize(
    ("files", "wanted", "message"),
    [
        (FILES, "Q3_K_S", r"several files.*: Cat-1B-Q3_K_S.gguf, Cat-7B-Q3_K_S.gguf\.$"),
        (FILES[:4], "Q4", rf"'Q4'\. It has: Cat-Q4_K.gguf, Cat-Q4_K_M.gguf, {SPLIT[0]}\.$"),
        (FILES[:4], "dog.gguf", "It has: Cat-Q4_K.gguf"),
        (FILES[:4], ".*", "It has: Cat-Q4_K.gguf"),
        (["config.json", "mmproj-F16.gguf"], "F16", "has no GGUF model.*leave out the colon"),
    ],
)
def test_a_name_that_fits_no_one_model_gets_a_list_of_what_there_is(repository, files, wanted, message):
    downloads = repository(dict.fromkeys(files, b"GGUF"))
    with pytest.raises(PlaygroundError, match=message):
        load_model(f"owner/repo:{wanted}")
    assert not downloads


@pytest.mark.parametrize("outage", ["switched off", "no route", "HTTP 503"])
def test_offline_a_quantisation_comes_from_the_cache_whichever_revision_brought_it(
    repository, hub, monkeypatch, tiny, parts, outage
):
    files = {f"Q8_0/{part.name}": part.read_bytes() for part in parts}
    files["Cat-F32.gguf"] = Path(tiny("llama.gguf")).read_bytes()
    expected = generate(load_model(tiny("llama.gguf")), PRESET).steps
    for tag, commit in (("Q8_0", "a" * 40), ("F32", "b" * 40)):
        repository(files, commit)
        assert generate(load_model(f"owner/repo:{tag}"), PRESET).steps == expected

    def answer(request):
        if outage != "HTTP 503":
            raise (httpx2.ConnectError if outage == "no route" else huggingface_hub.errors.OfflineModeIsEnabled)("")
        return httpx2.Response(503)

    hub(answer)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", outage == "switched off")
    for wanted in ("q8_0", "f32", f"Q8_0/{parts[1].name}"):
        assert generate(load_model(f"owner/repo:{wanted}"), PRESET).steps == expected
    with pytest.raises(PlaygroundError, match=r"cannot be reached.*Already downloaded: Cat-F32.gguf, Q8_0/"):
        load_model("owner/repo:Q4_K_M")


def test_a_split_model_loads_by_any_of_its_parts(tiny, parts):
    expected = generate(load_model(tiny("llama.gguf")), PRESET).steps
    whole = hashlib.sha256(b"".join(part.read_bytes() for part in parts)).hexdigest()
    assert len(parts) == 3
    for part in parts:
        result = generate(load_model(part), PRESET)
        assert (result.steps, result.environment["sha256"]) == (expected, whole)


def test_a_missing_part_is_named(parts):
    parts[1].unlink()
    with pytest.raises(PlaygroundError, match=f"cannot read {parts[1].name}, one of the 3 parts"):
        load_model(parts[2])
