"""Models that are made of a tokenizer.json, against the tokenizers package."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

import sardonyx as sx
from samples import damaged

CORPUS = (Path(__file__).parents[1] / "LICENSE-APACHE").read_text("utf-8").splitlines()
TEXTS = [
    "The Licensor grants you a license.",
    "",
    "  Crème\tbrûlée, 東京 🙂 ",
    "isn't [SEP] <s> 12345",
    "work " * 40,
]
PAIRS = TEXTS[::-1]


def word_piece():
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    special = ["[UNK]", "[CLS]", "[SEP]", "[PAD]"]
    return tokenizer, trainers.WordPieceTrainer(vocab_size=300, special_tokens=special, show_progress=False)


def byte_level():
    tokenizer = Tokenizer(models.BPE())
    digits = pre_tokenizers.Split(Regex(r"\p{N}{1,3}|\s+(?!\S)"), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([digits, pre_tokenizers.ByteLevel(False)])
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    special, alphabet = ["<s>", "<unk>", "</s>", "<pad>"], pre_tokenizers.ByteLevel.alphabet()
    return tokenizer, trainers.BpeTrainer(
        vocab_size=400, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )


def unigram():
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", "$A </s> $B:1 </s>:1", [("</s>", 1)])
    special = ["<unk>", "</s>", "<s>", "<pad>"]
    return tokenizer, trainers.UnigramTrainer(
        vocab_size=300, special_tokens=special, unk_token="<unk>", show_progress=False
    )


def trained(kind=word_piece):
    """Its token for padding has the id 3."""
    tokenizer, trainer = kind()
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def assert_agrees(model, tokenizer, pairs=False, **options):
    rows = tokenizer.encode_batch(list(zip(TEXTS, PAIRS, strict=True)) if pairs else TEXTS, **options)
    got = model.run({"text": TEXTS, "text_pair": PAIRS} if pairs else {"text": TEXTS})
    assert list(got) == ["input_ids", "attention_mask", "token_type_ids"]
    for ours, field in zip(got.values(), ["ids", "attention_mask", "type_ids"], strict=True):
        np.testing.assert_array_equal(ours, np.int64([getattr(row, field) for row in rows]), strict=True)


@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("kind", [word_piece, byte_level, unigram])
def test_each_kind_agrees_with_the_package(kind, pairs):
    tokenizer = trained(kind)
    whole, cut = sx.tokenizer(tokenizer, pairs=pairs), sx.tokenizer(tokenizer, pairs=pairs, max_length=12)
    bare = sx.tokenizer(tokenizer, pairs=pairs, max_length=1, add_special_tokens=False)
    onnx.checker.check_model(whole.to_proto(), full_check=True)
    tokenizer.enable_padding(pad_id=3)
    assert_agrees(whole, tokenizer, pairs)
    tokenizer.enable_truncation(12)
    assert_agrees(cut, tokenizer, pairs)
    assert bare.run(dict.fromkeys(["text", "text_pair"][: 1 + pairs], TEXTS))["input_ids"].shape == (5, 1)


def test_the_file_gives_the_defaults_but_no_fixed_length():
    tokenizer = trained()
    tokenizer.enable_truncation(100, stride=5, strategy="only_first", direction="left")
    tokenizer.enable_padding(length=128, pad_id=7, pad_type_id=1, direction="left")
    source = tokenizer.to_str().encode()
    tokenizer.enable_padding(pad_id=7, pad_type_id=1, direction="left")
    assert_agrees(sx.tokenizer(source), tokenizer)
    tokenizer.enable_truncation(9, direction="left")
    assert_agrees(sx.tokenizer(source, max_length=9), tokenizer)
    assert sx.tokenizer(source, max_length=0).run({"text": ["a " * 200]})["input_ids"].shape == (1, 202)


def folder_of(tokenizer, folder, **files):
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))
    return folder


@pytest.mark.parametrize("limit", [30, int(1e30), None])
def test_the_settings_beside_the_file_override_what_is_left_in_it(tmp_path, limit):
    tokenizer = trained()
    tokenizer.enable_truncation(8)
    settings = {"model_max_length": limit, "padding_side": "left", "truncation_side": "left"}
    folder_of(
        tokenizer, tmp_path, tokenizer_config=settings, special_tokens_map={"pad_token": {"content": "[SEP]"}}
    )
    tokenizer.enable_truncation(30 if limit == 30 else 10_000, direction="left")
    tokenizer.enable_padding(pad_id=2, direction="left")
    assert_agrees(sx.tokenizer(tmp_path), tokenizer)
    assert_agrees(sx.tokenizer(tmp_path / "tokenizer.json"), tokenizer)


@pytest.mark.parametrize("pairs", [False, True])
def test_a_class_builds_its_steps_from_the_settings(tmp_path, pairs):
    tokenizer = trained()
    settings = {"do_lower_case": False, "additional_special_tokens": ["1234"], "mask_token": None}
    folder_of(tokenizer, tmp_path, tokenizer_config=settings, config={"model_type": "bert"})
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.add_special_tokens(["1234"])
    tokenizer.enable_padding(pad_id=3)
    assert_agrees(sx.tokenizer(tmp_path, pairs=pairs), tokenizer, pairs)


def test_damaged_settings_are_an_error(tmp_path):
    (folder_of(trained(), tmp_path) / "tokenizer_config.json").write_text('{"model_max_length": 5')
    with pytest.raises(sx.FormatError, match=r"tokenizer_config\.json: it is not valid JSON"):
        sx.tokenizer(tmp_path)


def test_the_command_passes_every_option_on(command):
    tokenizer = trained()
    tokenizer.save("tokenizer.json")
    flags = "--pairs --max-length 50 --truncation only_second --truncation-side left --pad-to-max-length"
    flags += " --pad-token [SEP] --padding-side left --no-special-tokens"
    assert (
        "runs in sardonyx only" in command("tokenizer", "tokenizer.json", "-o", "a.onnx", *flags.split()).err
    )
    same = sx.tokenizer(
        Path("tokenizer.json"),
        pairs=True,
        max_length=50,
        truncation="only_second",
        truncation_side="left",
        pad_to_max_length=True,
        pad_token="[SEP]",
        padding_side="left",
        add_special_tokens=False,
    )
    Path("tokenizer.json").unlink()
    model = sx.load("a.onnx")
    assert model.SerializeToString() == same.SerializeToString()
    assert "runs in sardonyx only" in model.to_proto().doc_string
    assert [port.shape for port in model.outputs] == [("batch", 50)] * 3
    tokenizer.enable_truncation(50, strategy="only_second", direction="left")
    tokenizer.enable_padding(length=50, pad_id=2, direction="left")
    assert_agrees(model, tokenizer, pairs=True, add_special_tokens=False)
    with pytest.raises(sx.InputError, match="cannot tokenize text 1"):
        model.run({"text": ["a", "a " * 60], "text_pair": ["a", "a"]})
    with pytest.raises(sx.Error, match=r"\[2\].*\[1\]"):
        model.run({"text": ["a", "b"], "text_pair": ["a"]})


def test_no_texts_and_no_tokens():
    model = sx.tokenizer(trained(), add_special_tokens=False)
    assert model.run({"text": np.array([], object)})["input_ids"].shape == (0, 0)
    assert model.run({"text": ["", " "]})["attention_mask"].shape == (2, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": 2}, "no room beside 2 special tokens"),
        ({"max_length": 3, "pairs": True}, "no room beside 3 special tokens"),
        ({"max_length": -1}, "cannot be -1"),
        ({"pad_to_max_length": True}, "has none"),
        ({"truncation": "only_second"}, "takes no pairs"),
        ({"truncation": "some"}, "longest_first"),
        ({"padding_side": "top"}, "left or right"),
        ({"pad_token": "<none>"}, 'no token "<none>"'),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(sx.Error, match=message):
        sx.tokenizer(trained(), **options)


def test_files_that_cannot_work_are_refused(command):
    Path("config.json").write_text('{"model_max_length": 512}')
    assert (
        "config.json: it is no tokenizer.json" in command("tokenizer", "config.json", "-o", "a", status=1).err
    )
    assert "absent.json" in command("tokenizer", "absent.json", "-o", "a", status=1).err
    assert not Path("a").exists()
    tokenizer = trained(byte_level)
    tokenizer.model.dropout = 0.1
    with pytest.raises(sx.UnsupportedError, match="dropout"):
        sx.tokenizer(tokenizer)

    contradictory = json.loads(trained(unigram).to_str())
    contradictory["post_processor"]["special_tokens"] = {}
    with pytest.raises(sx.Error):
        sx.tokenizer(json.dumps(contradictory).encode()).run({"text": TEXTS})
    refused = 0
    for data in damaged(trained().to_str().encode(), 100):
        try:
            sx.tokenizer(data).run({"text": TEXTS})
        except sx.Error:
            refused += 1
    assert refused > 50


def test_the_kept_file_of_version_1_runs():
    """Users have files like it, so neither the file nor these values may ever change."""
    model = sx.load(Path(__file__).parent / "kept" / "tokenize_v1.onnx")
    assert model.opsets == {"sardonyx": 1}
    got = model.run({"text": ["The cats sat", "dog"], "text_pair": ["the cat, the cat", "Cat"]})
    # [PAD] [UNK] [CLS] [SEP] the cat ##s sat
    assert {name: value.tolist() for name, value in got.items()} == {
        "input_ids": [[2, 4, 5, 6, 3, 4, 5, 1, 3], [2, 1, 3, 5, 3, 0, 0, 0, 0]],
        "attention_mask": [[1, 1, 1, 1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 1, 0, 0, 0, 0]],
        "token_type_ids": [[0, 0, 0, 0, 0, 1, 1, 1, 1], [0, 0, 0, 1, 1, 0, 0, 0, 0]],
    }
