"""Tokens a second of SmolLM2 with a `Decoder`, beside ONNX Runtime with its outputs fed back."""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np

import sardonyx as sx
from calls import onnxruntime, seconds
from suite import build_missing, read_timed_set

ROUNDS, STEPS = 7, 8
# For the other engine's threads to stop spinning.
PAUSE_SECONDS = 0.2


def compare(decoder: sx.Decoder, session: onnxruntime.InferenceSession, folder: Path, context: int) -> None:
    prompt = np.random.default_rng(0).integers(1000, 20000, (1, context))
    blank = {name: past[:, :, :0] for name, past in read_timed_set(folder)[0].items() if name != "input_ids"}
    filled, token = sx.KeyValueCache(), {"input_ids": prompt[:, :1]}
    decoder.step(filled, {"input_ids": prompt})
    presents = session.run(None, {"input_ids": prompt, **blank})[1:]

    def ours() -> float:
        cache = filled.copy()
        return statistics.median(seconds(lambda: decoder.step(cache, token)) for _ in range(STEPS))

    def theirs() -> float:
        pasts = list(presents)

        def step() -> None:
            pasts[:] = session.run(None, token | dict(zip(blank, pasts, strict=True)))[1:]

        return statistics.median(seconds(step) for _ in range(STEPS))

    rounds = [[time.sleep(PAUSE_SECONDS) or engine() for engine in (ours, theirs)] for _ in range(ROUNDS)]
    rates = [1 / statistics.median(times) for times in zip(*rounds, strict=True)]
    ratio = statistics.median(b / a for a, b in rounds)
    print(
        f"After {context} tokens: {rates[0]:.1f} a second against the peer's {rates[1]:.1f}, or {ratio:.2f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser("bench/run decode", description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder in which the models are kept")
    parser.add_argument("--threads", type=int, default=2, help="default: 2")
    args = parser.parse_args()
    build_missing(args.suite, ["smollm2_decode"])
    folder, options = args.suite / "smollm2_decode", onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    decoder = sx.Decoder(folder / "model.onnx", sx.SessionOptions(intra_op_num_threads=args.threads))
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    for context in 128, 1024:
        compare(decoder, session, folder, context)


if __name__ == "__main__":
    main()
