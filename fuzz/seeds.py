"""Writes the first inputs of each fuzz target into a folder: the conformance cases, and small data files."""

import io
import itertools
import json
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from samples import dense, identity, language_model, normal
from test_conformance import ALL_CASES, as_value

LARGEST = 8 << 10

# In the order of src/data.rs.
KINDS = ["npy", "npz", "safetensors", "pb", "json", "csv", "txt", "labels", "tar"]

SEQUENCE = helper.make_sequence_type_proto(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None))
READERS = [
    identity(a=("f4", ["n", 3])),
    identity(a=("i8", ["n", 1]), b=("f2", ["n"]), c=(object, ["n"])),
    identity(a=(object, ["n"])),
    identity(a=("?", None)),
    identity(a=SEQUENCE),
    identity(a=helper.make_optional_type_proto(SEQUENCE)),
    identity(a=helper.make_map_type_proto(onnx.TensorProto.STRING, SEQUENCE.sequence_type.elem_type)),
]


def models() -> Iterator[onnx.ModelProto]:
    """Each case, and again with its small inputs as weights: random axes and sizes would stop it early."""
    yield from map(language_model, ["written out", "Attention", "GroupQueryAttention"])
    for case in ALL_CASES:
        yield case.model
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        for declared, value in list(zip(case.model.graph.input, case.data_sets[0][0], strict=False))[1:]:
            if isinstance(array := as_value(value), np.ndarray) and array.size <= 32:
                model.graph.input.remove(declared)
                model.graph.initializer.append(numpy_helper.from_array(array, declared.name))
        if model != case.model:
            yield model


def data_files() -> Iterator[tuple[str, bytes]]:
    x, buffer = normal(2, 3), io.BytesIO()

    def written() -> bytes:
        contents = buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()
        return contents

    ragged, texts = np.array([x[0], x], object), np.array(["é", "b"])
    for array in x, np.asfortranarray(x, ">f8"), x > 0, texts, texts.astype(object), ragged:
        np.save(buffer, array)
        yield "npy", written()
    for save in np.savez, np.savez_compressed:
        save(buffer, a=x, c=texts)
        yield "npz", written()
    header = json.dumps({"a": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}).encode()
    yield "safetensors", len(header).to_bytes(8, "little") + header + x.tobytes()
    tensor = numpy_helper.from_array(x)
    values = (
        numpy_helper.from_list([x]),
        numpy_helper.from_optional([x]),
        numpy_helper.from_dict({"k": x[0, 0]}),
    )
    yield from (("pb", value.SerializeToString()) for value in (tensor, *values))
    for text in (
        "[[1, 2.5, NaN]]",
        '{"a": [[1]], "b": [-Infinity], "c": ["\\u00e9"]}',
        '[{"a": 1, "b": 2, "c": ""}]',
    ):
        yield "json", text.encode()
    tables = (
        "a,b,c\n1,2,x\n",
        'Title\r\n\r\nC;B;A\r\n"x;y";1.234,5;7\r\n',
        ",0,1,2\n0,1.5,2e3,-3\n",
        "# c\n1 2\t3\n",
    )
    for kind, text, encoding in itertools.product(["csv", "txt"], tables, ["utf-8-sig", "utf-16"]):
        yield kind, text.encode(encoding)
    for text in (
        "a\r\nb\n",
        '["a", "b"]',
        '{"id2label": {"0": "a", "1": "b"}}',
        '{"0": ["n1", "a"], "1": "b"}',
    ):
        yield "labels", text.encode()
    members = {
        "m/model.onnx": dense()[0],
        "m/test_data_set_0/input_0.pb": tensor,
        "m/test_data_set_0/output_0.pb": tensor,
    }
    for mode in "w", "w:gz":
        with tarfile.open(fileobj=buffer, mode=mode) as archive:
            for name, message in members.items():
                member = tarfile.TarInfo(name)
                member.size = message.ByteSize()
                archive.addfile(member, io.BytesIO(message.SerializeToString()))
        yield "tar", written()[:LARGEST]


def write(folder: Path, files: list[bytes], extension: str = "") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, contents in enumerate(files):
        (folder / f"{number}{extension}").write_bytes(contents)


if __name__ == "__main__":
    root = Path(sys.argv[1])
    encoded = dict.fromkeys(model.SerializeToString() for model in models())
    write(root / "models", [model for model in encoded if len(model) <= LARGEST])
    write(root / "readers", [model.SerializeToString() for model in READERS], ".onnx")
    files = itertools.product(data_files(), range(len(READERS)))
    write(root / "data", [bytes([KINDS.index(kind), reader]) + file for (kind, file), reader in files])
