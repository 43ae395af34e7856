"""Pictures, sounds and texts prepared by flags and by the model's folder, against transformers."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import soundfile
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from transformers.models.auto.image_processing_auto import IMAGE_PROCESSOR_MAPPING_NAMES

import sardonyx as sx
from samples import assert_same, identity, normal, parse, saved, written

MINILM = "Xenova/all-MiniLM-L6-v2"
ANY_SIZE = {"pixel_values": ("f4", ["n", 3, "height", "width"])}
BYTES = {"x": ("u1", ["n", 24, 32, 3])}


def photo(width, height, name="photo.jpg", **options):
    """Smooth colours with noise on them. Returns the picture as Pillow decodes it."""
    generator = np.random.default_rng(width)
    smooth = Image.fromarray(generator.integers(0, 200, (6, 6, 3), "u1")).resize((width, height))
    Image.fromarray(np.asarray(smooth) // 5 * 4 + generator.integers(0, 50, (height, width, 3), "u1")).save(
        name, **options
    )
    return Image.open(name)


@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_has_the_pixels_that_pillow_gives(read, subsampling, progressive):
    expected = np.asarray(photo(67, 45, subsampling=subsampling, progressive=progressive))
    assert_same(read({"x": ("u1", ["height", "width", 3])}, "photo.jpg")["x"], expected)


@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("size", [(201, 77), (13, 40), (32, 96)])
def test_resizing_gives_the_pixels_that_pillow_gives(read, name, size):
    expected = photo(*size).resize((32, 24), Image.Resampling[name.upper()])
    assert_same(read(BYTES, "photo.jpg", "--filter", name)["x"][0], np.asarray(expected))


def test_a_picture_is_cropped_letterboxed_or_given_as_bgr(read, refused):
    picture = photo(200, 100)

    def resized(*size):
        return np.asarray(picture.resize(size, Image.Resampling.BILINEAR))

    assert_same(read(BYTES, "photo.jpg", "--fit", "crop")["x"][0], resized(48, 24)[:, 8:40])
    assert_same(read(BYTES, "photo.jpg", "--resize", 30)["x"][0], resized(60, 30)[3:27, 14:46])
    boxed = ImageOps.pad(picture, (32, 24), Image.Resampling.BILINEAR, (114, 114, 114))
    assert_same(read(BYTES, "photo.jpg", "--fit", "letterbox")["x"][0], np.asarray(boxed))
    assert not read(BYTES, "photo.jpg", "--fit", "letterbox", "--pad", 0)["x"][0, :4].any()
    assert_same(read(BYTES, "photo.jpg", "--bgr")["x"][0], resized(32, 24)[..., ::-1])
    assert "smaller than the crop" in refused(BYTES, "photo.jpg", "--resize", 20)

    floats = {"x": ("f4", ["n", 24, 32, 3])}
    expected = (resized(32, 24) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    got = read(floats, "photo.jpg", "--bgr", "--normalize", "imagenet")["x"][0]
    np.testing.assert_allclose(got, expected[..., ::-1], atol=1e-6)


SMALL = {"size": {"shortest_edge": 40}, "crop_size": 32}
PLAIN = """ViT DeiT Beit Siglip DPT ConvNext MobileNetV1 MobileNetV2 Bit CLIP ChineseCLIP Blip OwlViT Pvt
    Segformer RTDetr"""
PROCESSORS = [
    *((name, {}) for name in PLAIN.split()),
    ("ViT", {"size": 32, "do_rescale": False, "image_mean": [120, 110, 100], "image_std": 60.0}),
    ("ViT", {"size": {"height": 20, "width": 30}, "do_normalize": False, "resample": 1}),
    ("ViT", {"do_resize": False, "rescale_factor": 0.01}),
    ("ConvNext", {"size": 56, "crop_pct": 0.9}),
    ("CLIP", {"size": 40, "crop_size": {"height": 31, "width": 36}}),
    ("MobileViT", SMALL),
    ("Detr", {"size": {"shortest_edge": 80, "longest_edge": 101}}),
    ("ConditionalDetr", {"size": {"shortest_edge": 50, "longest_edge": 333}}),
    ("DeformableDetr", {"size": 60, "max_size": 90}),
    ("DPT", {"size": 70, "keep_aspect_ratio": True, "ensure_multiple_of": 14}),
]


@pytest.mark.parametrize(("name", "settings"), PROCESSORS)
def test_a_preprocessor_config_gives_what_transformers_gives(read, name, settings):
    written(
        "preprocessor_config.json", json.dumps({"image_processor_type": f"{name}ImageProcessor"} | settings)
    )
    processor = getattr(transformers, f"{name}ImageProcessorPil").from_pretrained(".")
    for size in (131, 77), (50, 93):
        expected = processor(photo(*size), return_tensors="np")
        inputs = ANY_SIZE | ({"pixel_mask": ("i8", ["n", "h", "w"])} if "pixel_mask" in expected else {})
        for key, got in read(inputs, "photo.jpg").items():
            np.testing.assert_allclose(got, expected[key], rtol=1e-6, atol=2e-6, strict=True)


@pytest.mark.parametrize("model_type", ["vit", "swin", "resnet", "dinov2", "beit", "clip", "deit"])
def test_the_models_type_stands_in_for_a_class_that_is_not_named(read, model_type):
    written("preprocessor_config.json", json.dumps({"size": 240}))
    written("config.json", json.dumps({"model_type": model_type}))
    name = IMAGE_PROCESSOR_MAPPING_NAMES[model_type]["pil"]
    expected = getattr(transformers, name).from_pretrained(".")(photo(90, 61), return_tensors="np")
    np.testing.assert_allclose(
        read(ANY_SIZE, "photo.jpg")["pixel_values"], expected["pixel_values"], atol=2e-6
    )


def test_a_config_that_cannot_be_followed_is_refused_until_flags_replace_it(read, refused):
    photo(40, 30)
    fixed = {"x": ("f4", [1, 3, 8, 8])}
    written("preprocessor_config.json", json.dumps({"image_processor_type": "SamImageProcessor"}))
    assert "the steps of the Sam processor are not known" in refused(fixed, "photo.jpg")
    assert read(fixed, "photo.jpg", "--fit", "crop", "--normalize", "unit")["x"].min() >= 0
    written("preprocessor_config.json", json.dumps({"feature_extractor_type": "ViTFeatureExtractor"}))
    assert "makes it 224x224, but the input takes 8x8" in refused(fixed, "photo.jpg")
    assert read(fixed, "photo.jpg", "--fit", "stretch")["x"].min() < 0


def test_a_folder_gives_the_model_its_settings_and_its_labels(command):
    graph = "g (float[n, 3, 8, 8] x) => (float[n, 3] y) { m = GlobalAveragePool(x)  y = Flatten(m) }"
    saved(parse(graph), "colours/onnx/model.onnx")
    saved(identity(x=("f4", [1])), "colours/onnx/model_quantized.onnx")
    timm = {
        "input_size": [3, 8, 8],
        "crop_pct": 0.7,
        "interpolation": "bicubic",
        "mean": [0.9, 0, 0.5],
        "std": [1, 1, 1],
    }
    labels = {"0": "red", "1": "green", "2": "blue"}
    written("colours/config.json", json.dumps({"pretrained_cfg": timm, "id2label": labels}))
    # torchvision rounds the margins of 1.5 and 4.5 to the even number.
    cropped = np.asarray(photo(62, 40).resize((17, 11), Image.Resampling.BICUBIC))[2:10, 4:12]
    [best] = command("run", "colours", "photo.jpg", "--top", 1, "--json").json["top"]["rows"][0]
    assert (best["label"], best["score"]) == ("green", pytest.approx(cropped[..., 1].mean() / 255))
    assert sx.load("colours").outputs[0].name == "y"

    saved(identity(x=("f4", [1])), "colours/decoder.onnx")
    with pytest.raises(sx.Error, match=r"it has 3 models(.|\n)*decoder\.onnx"):
        sx.load("colours")


@pytest.mark.parametrize(
    ("extractor", "inputs"),
    [
        ("Wav2Vec2", {"input_values": ("f4", ["n", "time"]), "attention_mask": ("i4", ["n", "time"])}),
        ("Whisper", {"input_features": ("f4", ["n", 80, 3000])}),
    ],
)
def test_a_sound_gets_the_features_that_transformers_gives(read, extractor, inputs):
    features = getattr(transformers, f"{extractor}FeatureExtractor")(return_attention_mask=True)
    features.save_pretrained(".")
    sound = normal(9000) * np.linspace(0, 0.3, 9000, dtype="f4") + np.float32(0.05)
    soundfile.write("a.wav", sound, 16000, "FLOAT")
    expected = features(sound, sampling_rate=16000, return_tensors="np")
    for key, got in read(inputs, "a.wav").items():
        np.testing.assert_allclose(got, expected[key], atol=2e-5, strict=True)


SENTENCES = ["A cat sat.", "", "Über 9000, “he” said", "Dogs bark.", "word " * 30]


@pytest.fixture(scope="module")
def minilm():
    """The vectors of each text's tokens, by transformers' tokenizer and ONNX Runtime."""
    session = onnxruntime.InferenceSession(hf_hub_download(MINILM, "onnx/model.onnx"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    return lambda *texts: session.run(
        None, dict(tokenizer(*([text] for text in texts), return_tensors="np"))
    )[0][0]


def test_a_model_of_the_hub_takes_lines_of_text_with_no_flag(command, minilm, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    command(
        "run",
        f"hf://{MINILM}",
        written("sentences.txt", "\n".join(SENTENCES) + "\n"),
        "-o",
        "vectors.parquet",
    )
    for text, vectors in zip(SENTENCES, pd.read_parquet("vectors.parquet")["last_hidden_state"], strict=True):
        np.testing.assert_allclose(np.stack(vectors), minilm(text), atol=1e-4, strict=True)


def test_texts_come_from_a_tables_columns_and_are_pooled(command, minilm):
    table = pd.DataFrame(
        {"id": [7, 8], "question": ["Who?", "Where is it, then?"], "answer": ["A cat.", "Here"]}
    )
    table.to_csv("in.csv", index=False)
    columns = "--column", "question", "--column", "answer"
    command("run", f"hf://{MINILM}", "in.csv", *columns, "--keep", "id", "--pool", "mean", "-o", "out.csv")
    expected = [minilm(*pair).mean(0) for pair in zip(table["question"], table["answer"], strict=True)]
    np.testing.assert_allclose(pd.read_csv("out.csv", index_col="id"), expected, atol=1e-4)


def test_token_ids_are_not_taken_for_text_and_a_fixed_length_is_padded(command):
    for name in "tokenizer.json", "tokenizer_config.json":
        written(name, Path(hf_hub_download(MINILM, name)).read_bytes())
    model = saved(identity(input_ids=("i4", [1, 6])))
    assert command("run", model, written("ids.txt", "1 2 3 4 5 9\n"), "-o", "-").out.endswith(
        "\n1,2,3,4,5,9\n"
    )
    outcome = command("run", model, written("texts.txt", "a cat\n" + "dog " * 9), "--keep", "text", "--json")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    for row in map(json.loads, outcome.out.splitlines()):
        expected = tokenizer(row["text"], padding="max_length", truncation=True, max_length=6)
        assert row["input_ids_out"] == expected["input_ids"]
    assert "texts are cut at 6 tokens, which row 2 reaches" in outcome.err
