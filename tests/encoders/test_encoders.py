import json
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from hypothesis import example, given, strategies as st

import nock
from nock.features import text as encoders
from nock.features.text import ByteTextEncoder, SubwordTextEncoder, Tokenizer, TokenTextEncoder

BITS = [
    "foo",
    "bar",
    " ",
    "  ",
    "_",
    "\\&undsc",
    "\\",
    "<EOS>",
    "\n",
    "\r",
    "\t",
    "{",
    "é",
    "你好",
    "🙂",
    "'",
    "\x85",
    "1",
]
texts = st.lists(st.sampled_from(BITS) | st.text(max_size=4), max_size=12).map("".join)
LOSSLESS = [
    ByteTextEncoder(),
    ByteTextEncoder(["<EOS>", "foo", "\n"]),
    SubwordTextEncoder([]),
    SubwordTextEncoder(["foo_", "foo", "ba", "<EOS>", "  ", "你好", "\\&undsc_", "a\\&undscb", "\n", "'", "\r"]),
    SubwordTextEncoder.build_from_corpus(
        [a + b + c for a in BITS for b in BITS for c in BITS], 400, reserved_tokens=["<EOS>"]
    ),
]


def test_the_reference_cases(shared):
    reference, made = json.loads((shared / "reference" / "encoder_cases.json").read_text()), {}
    for name, facts in reference["encoders"].items():
        kind, arguments = getattr(encoders, facts["class"]), dict(facts.get("args", {}))
        if "tokenizer" in arguments:
            arguments["tokenizer"] = Tokenizer(**arguments["tokenizer"])
        made[name] = kind.load_from_file(shared / "reference" / facts["file"]) if "file" in facts else kind(**arguments)
        assert made[name].vocab_size == facts["vocab_size"]
    for case in reference["cases"]:
        encoder, text = made[case["encoder"]], case["text"]
        lossy = isinstance(encoder, TokenTextEncoder)
        assert encoder.decode(encoder.encode(text)) == (case.get("decoded", text) if lossy else text)
        if lossy or "decoded" not in case:
            assert encoder.encode(text) == case["ids"], case


@pytest.mark.parametrize("encoder", LOSSLESS, ids=repr)
@given(st.lists(texts, max_size=5))
@example(["", " a", "a  b ", "x_ y", "\\&undsc x", "_", "__ _"])
def test_text_comes_back_exactly_by_every_route(encoder, batch):
    ids = [encoder.encode(text) for text in batch]
    assert [encoder.decode([*row, 0, 0]) for row in ids] == batch
    assert all(0 < number < encoder.vocab_size for row in ids for number in row)
    for given_texts in (
        batch,
        pa.array(["skipped", *batch])[1:],
        pa.chunked_array([batch[:1], batch[1:]], pa.large_string()),
    ):
        assert encoder.encode_batch(given_texts).tolist() == ids
    assert encoder.decode_batch(encoder.encode_batch(batch).pad()) == batch


@pytest.mark.parametrize(
    "encoder",
    [*LOSSLESS, TokenTextEncoder(["foo", " ", "\n"], 3, "?", True, Tokenizer(False, ["<EOS>"]), False, "")],
    ids=repr,
)
def test_saving_and_pickling_keep_the_ids(encoder, tmp_path):
    encoder.save_to_file(tmp_path / "vocabulary")
    text = "".join(random.Random(0).choices(BITS, k=2000))
    for other in (type(encoder).load_from_file(tmp_path / "vocabulary"), pickle.loads(pickle.dumps(encoder))):
        assert other.encode(text) == encoder.encode(text)
        assert other.decode(other.encode(text)) == encoder.decode(encoder.encode(text))


def test_threads_and_large_batches_agree_with_one_call_at_a_time():
    rng, encoder = random.Random(0), LOSSLESS[-1]
    batch = ["".join(rng.choices(BITS, k=600)) for _ in range(2000)]
    expected = [encoder.encode(text) for text in batch]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(encoder.encode, batch)) == expected
        assert all(found.tolist() == expected for found in pool.map(encoder.encode_batch, [batch] * 3))


def test_one_huge_word():
    assert SubwordTextEncoder(["a" * 8]).encode("a" * 10_000_000) == [1] * 1_250_000


@pytest.mark.parametrize("encoder", [ByteTextEncoder(), SubwordTextEncoder(["a"]), TokenTextEncoder(["a"])], ids=repr)
def test_bad_input_is_named(encoder, tmp_path):
    (tmp_path / f"v{encoder._suffix}").write_text("### Something else\n")
    for attempt, message in [
        (lambda: encoder.decode([encoder.vocab_size]), "outside this vocabulary"),
        (lambda: encoder.decode([-1]), "outside this vocabulary"),
        (lambda: encoder.decode([0, 1]), "padding"),
        (lambda: encoder.encode("a\ud800"), "lone surrogate"),
        (lambda: encoder.encode_batch(["a", "\ud800"]), "lone surrogate"),
        (lambda: encoder.encode_batch(pa.array(["a", None])), "Expected text"),
        (lambda: encoder.encode_batch("one"), "use encode"),
        (lambda: encoder.load_from_file(tmp_path / "v"), "line 1"),
    ]:
        with pytest.raises(nock.NockError, match=message):
            attempt()
