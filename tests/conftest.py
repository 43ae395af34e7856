import os

# Before anything imports onnxruntime or huggingface_hub.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import json
from dataclasses import dataclass

import pytest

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
