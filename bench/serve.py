"""`sardonyx serve` under wrk, beside FastAPI with ONNX Runtime, and under mixed good and bad requests."""

import argparse
import contextlib
import http.client
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import psutil

from suite import Array, Feed, build_missing

CONNECTIONS = 32
MODELS = ["tiny_mlp", "minilm", "random_forest"]
# "how do i reset my password?"
QUERY = np.array([[101, 2129, 2079, 1045, 25141, 2026, 20786, 1029, 102]])
TYPES = {"float32": "FP32", "int64": "INT64"}


@dataclass
class Request:
    model: str
    body: bytes
    json_length: int | None
    # None for a bad request.
    expected: list[Array] | None


def tokens(ids: Array) -> Feed:
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def encode(model: str, feed: Feed, is_binary: bool = False) -> Request:
    inputs = [
        {"name": name, "shape": array.shape, "datatype": TYPES[array.dtype.name]}
        | (
            {"parameters": {"binary_data_size": array.nbytes}}
            if is_binary
            else {"data": array.ravel().tolist()}
        )
        for name, array in feed.items()
    ]
    header = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": is_binary}}).encode()
    data = b"".join(array.tobytes() for array in feed.values() if is_binary)
    return Request(model, header + data, len(header) if is_binary else None, None)


@contextlib.contextmanager
def started(*arguments: str | Path, **variables: str) -> Iterator[tuple[int, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", *arguments, "--port", str(port)]
    with subprocess.Popen(
        command, cwd=Path(__file__).parent, env=os.environ | variables, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while True:
                assert server.poll() is None, f"{command} has failed"
                with (
                    contextlib.suppress(OSError),
                    contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection,
                ):
                    connection.request("GET", "/v2/health/ready")
                    connection.getresponse()
                    break
                time.sleep(0.1)
            yield port, psutil.Process(server.pid)
        finally:
            server.terminate()


def requests_a_second(port: int, request: Request, seconds: int) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(f"wrk.method = 'POST'\nwrk.body = '{request.body.decode()}'\n")
        script.flush()
        url = f"http://127.0.0.1:{port}/v2/models/{request.model}/infer"
        report = subprocess.check_output(
            ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "-s", script.name, url], text=True
        )
    assert "Non-2xx" not in report, report
    return float(re.findall(r"Requests/sec:\s*(\S+)", report)[0])


def race(folder: Path, feed: Feed, heats: int) -> None:
    """FastAPI runs as one process on all cores, and as a process for each core. The faster one counts."""
    request, cores = encode(folder.name, feed), len(os.sched_getaffinity(0))
    uvicorn = ["uvicorn", "usual_scripts:application", "--factory", "--no-access-log", "--workers"]
    model = str(folder / "model.onnx")
    with (
        started("sardonyx", "serve", folder) as ours,
        started(*uvicorn, "1", MODEL=model, THREADS="0") as one,
        started(*uvicorn, str(cores), MODEL=model, THREADS="1") as many,
    ):
        ports = [port for port, _ in (ours, one, many)]
        rates = [[requests_a_second(port, request, 5) for port in ports] for _ in range(heats + 1)][1:]
    own, *peers = (statistics.median(heat) for heat in zip(*rates, strict=True))
    print(
        f"{folder.name}: {own:,.0f} requests a second, against FastAPI's {peers[0]:,.0f} in one process and"
        f" {peers[1]:,.0f} in {cores}: {own / max(peers):.2f}x",
        flush=True,
    )


def mixed_requests(suite: Path, count: int) -> list[Request]:
    """Each has values of its own, and every tenth is bad in one of five ways."""
    import onnxruntime

    sessions = {name: onnxruntime.InferenceSession(suite / name / "model.onnx") for name in MODELS}
    generator, requests = np.random.default_rng(0), []
    for index in range(count):
        model, rows = str(generator.choice(MODELS, p=[0.6, 0.1, 0.3])), generator.integers(1, 4)
        if model == "minilm":
            feed = tokens(generator.integers(1000, 30000, (rows, generator.integers(3, 7))))
        else:
            feed = {"X": generator.standard_normal((rows, 8 if model == "tiny_mlp" else 30), np.float32)}
        request = encode(model, feed, bool(generator.integers(2)))
        if index % 10:
            requests.append(replace(request, expected=sessions[model].run(None, feed)))
            continue
        bad = [
            replace(request, body=request.body[:-3]),
            replace(request, model="absent"),
            encode("tiny_mlp", {"X": np.ones((rows, 7), np.float32)}),
            encode("random_forest", {"X": np.ones((rows, 30), np.int64)}, True),
            # This one passes every check, and fails in the run that it shares with others.
            encode("minilm", tokens(np.full((1, generator.integers(3, 7)), 10**6))),
        ]
        requests.append(bad[index // 10 % len(bad)])
    return requests


def is_answered_rightly(connection: http.client.HTTPConnection, request: Request) -> bool:
    headers = {"Inference-Header-Content-Length": str(request.json_length)} if request.json_length else {}
    connection.request("POST", f"/v2/models/{request.model}/infer", request.body, headers)
    response = connection.getresponse()
    body = response.read()
    if request.expected is None or response.status != 200:
        return request.expected is None and response.status // 100 == 4 and bool(json.loads(body)["error"])
    start = int(response.headers.get("Inference-Header-Content-Length", len(body)))
    for output, expected in zip(json.loads(body[:start])["outputs"], request.expected, strict=True):
        got = (
            output["data"] if "data" in output else np.frombuffer(body, expected.dtype, expected.size, start)
        )
        start += expected.nbytes
        if tuple(output["shape"]) != expected.shape or np.abs(got - expected.ravel()).max() > 1e-4:
            return False
    return True


def endure(suite: Path, count: int) -> None:
    requests, memory, right = mixed_requests(suite, count), [], 0
    with started("sardonyx", "serve", *(suite / name for name in MODELS)) as (port, server):

        def send(own: list[Request]) -> int:
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                return sum(is_answered_rightly(connection, request) for request in own)

        with ThreadPoolExecutor(CONNECTIONS) as pool:
            for tenth in np.array_split(np.arange(count), 10):
                shares = [
                    [requests[index] for index in tenth[first::CONNECTIONS]] for first in range(CONNECTIONS)
                ]
                right += sum(pool.map(send, shares))
                memory.append(server.memory_info().rss >> 20)
    print(f"{right:,} of {count:,} mixed requests got their own right answer. MiB after each tenth:", *memory)


def main() -> None:
    parser = argparse.ArgumentParser("bench/run serve", description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder in which the models are kept")
    parser.add_argument("--heats", type=int, default=3, help="how often each race is run; the median counts")
    parser.add_argument("--requests", type=int, default=100_000, help="how many mixed requests are sent")
    arguments = parser.parse_args()
    if not shutil.which("wrk"):
        parser.error("this needs wrk, which Debian and Homebrew have as a package of that name")
    suite = arguments.suite.resolve()
    build_missing(suite, MODELS)
    race(suite / "tiny_mlp", {"X": np.random.default_rng(0).random((1, 8), np.float32)}, arguments.heats)
    race(suite / "minilm", tokens(QUERY), arguments.heats)
    endure(suite, arguments.requests)


if __name__ == "__main__":
    main()
