"""The CPU in a GPU's place. It shows the GPU route's own logic, and nothing about CUDA."""

from ifef.inference.runners import batching
from ifef.inference.runtime import providers
from ifef.inference.runtime.gpu import sessions
from ifef.inference.runtime.sessions import RUNTIME_NAMES


def stand_in_for_a_gpu(monkeypatch):
    cpu = RUNTIME_NAMES["cpu"]
    monkeypatch.setattr(sessions, "DEVICE", "cpu")
    monkeypatch.setattr(sessions, "load_libraries", lambda provider: None)
    monkeypatch.setattr(sessions, "provider_list", lambda provider, tensorrt: [cpu])
    monkeypatch.setattr(sessions, "RUNTIME_NAMES", dict.fromkeys(RUNTIME_NAMES, cpu))
    for module in (providers, batching):
        monkeypatch.setattr(module, "resolve_provider", lambda name: name.replace("auto", "cuda"))
