"""The programs that people write in place of `sardonyx run` and `sardonyx serve`."""

import csv
import os
import sys
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

TYPES = {"FP32": np.float32, "INT64": np.int64}


def photos(model: str, folder: str, results: str) -> None:
    from PIL import Image, ImageOps

    session = onnxruntime.InferenceSession(model)
    mean, std = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
    with Path(results).open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", *(f"class_{rank}" for rank in range(1, 6))])
        for path in sorted(Path(folder).glob("*.[Jj][Pp]*[Gg]")):
            picture = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
            width, height = (256 * side // min(picture.size) for side in picture.size)
            left, top = (width - 224) // 2, (height - 224) // 2
            picture = picture.resize((width, height), Image.Resampling.BILINEAR)
            pixels = np.asarray(picture.crop((left, top, left + 224, top + 224)), np.float32)
            [scores] = session.run(None, {"input": ((pixels / 255 - mean) / std).transpose(2, 0, 1)[None]})
            table.writerow([path, *np.argsort(-scores[0])[:5]])


def table(model: str, rows: str, results: str) -> None:
    import pandas as pd

    frame = pd.read_csv(rows) if rows.endswith(".csv") else pd.read_parquet(rows)
    ids = frame.pop("id")
    labels, scores = onnxruntime.InferenceSession(model).run(None, {"X": frame.to_numpy(np.float32)})
    frame = pd.DataFrame(
        {"id": ids, "label": labels} | {f"p{index}": own for index, own in enumerate(scores.T)}
    )
    if results.endswith(".csv"):
        frame.to_csv(results, index=False)
    else:
        frame.to_parquet(results)


def application() -> Any:
    """The inference endpoint in FastAPI, for the model that `MODEL` names."""
    from fastapi import FastAPI, Request
    from fastapi.responses import JSONResponse

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["THREADS"])
    app, session = FastAPI(), onnxruntime.InferenceSession(os.environ["MODEL"], options)
    names = [port.name for port in session.get_outputs()]

    # Without pydantic models and a thread pool, which would both be slower.
    @app.post("/v2/models/{name}/infer")
    async def infer(name: str, request: Request) -> JSONResponse:
        given = (await request.json())["inputs"]
        feed = {
            own["name"]: np.array(own["data"], TYPES[own["datatype"]]).reshape(own["shape"]) for own in given
        }
        outputs = [
            {"name": output, "datatype": "FP32", "shape": array.shape, "data": array.ravel().tolist()}
            for output, array in zip(names, session.run(None, feed), strict=True)
        ]
        return JSONResponse({"model_name": name, "outputs": outputs})

    return app


if __name__ == "__main__":
    {"photos": photos, "table": table}[sys.argv[1]](*sys.argv[2:])
