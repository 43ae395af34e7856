import os

# Before anything imports onnxruntime or huggingface_hub.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import json
from dataclasses import dataclass

import numpy as np
import pytest

from samples import identity, saved
from sardonyx import _native


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder, and insists on the exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capfd.readouterr()
        outcome = Outcome(_native.run_command(["sardonyx", *map(str, arguments)]), *capfd.readouterr())
        assert status is None or outcome.status == status, outcome
        return outcome

    return run


@pytest.fixture
def read(command):
    """What the arguments feed to a model with these inputs, by name."""

    def run(inputs, *arguments):
        command("run", saved(identity(**inputs)), *arguments, "-o", "out.npz")
        return {name.removesuffix("_out"): array for name, array in np.load("out.npz").items()}

    return run


@pytest.fixture
def refused(command):
    """The error that the arguments give for a model with these inputs."""
    return lambda inputs, *arguments: command("run", saved(identity(**inputs)), *arguments, status=1).err
