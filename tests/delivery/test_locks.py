import re
from pathlib import Path

import pytest

LOCKS = Path(__file__).parents[2] / "requirements"


def pins(name):
    return set(re.findall(r"^[^#\s]\S*", (LOCKS / f"{name}.lock").read_text(), re.MULTILINE))


@pytest.mark.parametrize("name", ["cpu", "gpu", "train"])
def test_every_package_of_an_image_has_a_hash(name):
    entries = (LOCKS / f"{name}.lock").read_text().replace("\\\n", "").splitlines()

    assert all("--hash=sha256:" in entry for entry in entries)


def test_the_images_hold_what_the_docs_offer():
    cpu, gpu = ({pin.partition("==")[0] for pin in pins(name)} for name in ("cpu", "gpu"))

    assert "s3fs" in cpu
    assert {"ray", "s3fs"} <= gpu


@pytest.mark.parametrize("name", ["cpu", "gpu", "train", "tensorrt"])
def test_every_line_pins_one_version_and_names_no_index(name):
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", pin) for pin in pins(name))


@pytest.mark.parametrize("name", ["cpu", "gpu", "train"])
def test_an_image_ships_the_versions_that_were_tested(name):
    shipped = {pin.replace("-gpu==", "==") for pin in pins(name) if not pin.startswith("nvidia-")}

    assert pins("core") <= shipped <= pins("dev"), "run make lock-images"


def test_the_gpu_lock_holds_one_runtime():
    runtimes = [pin.partition("==")[0] for pin in pins("gpu") if pin.startswith("onnxruntime")]

    assert runtimes == ["onnxruntime-gpu"]
