"""Packed datasets against a folder, and the memory that many shards and huge images take."""

import json
import shutil
import statistics

from PIL import Image

from ifef.data.datasets import open_dataset
from ifef.data.scenes import DEMO_MODEL
from tests.shards import samples_of, write_shards

_ENDINGS = ("parquet", "tar")
_PLAIN = ("--no-explain", "--no-cache", "--json")


def test_shards_against_the_folder(benchmark, figure, timed, real_data, tmp_path):
    places = {"folder": real_data / "five/test"} | {x: tmp_path / x for x in _ENDINGS}
    samples = samples_of(open_dataset(places["folder"]))
    for ending in _ENDINGS:
        write_shards(places[ending], samples, ending, 4)
    model = ("--model", real_data / "models/five_baseline.onnx", "--preprocess", "unit")
    audit = ("ifef", "audit", *model, *_PLAIN, "--out", tmp_path / "out", "--data")

    def in_turns():
        return [{name: timed(*audit, place) for name, place in places.items()} for _ in range(3)]

    rounds = benchmark.pedantic(in_turns, rounds=1)

    cells = {name: json.loads(run.stdout)["cells"] for name, run in rounds[0].items()}
    figure("audit of five/test as a folder", rounds[-1]["folder"])
    for ending in _ENDINGS:
        assert cells[ending] == cells["folder"]
        speed = statistics.median(x["folder"].seconds / x[ending].seconds for x in rounds)
        work = statistics.median(x["folder"].cpu_seconds / x[ending].cpu_seconds for x in rounds)
        figure(f"speed from {ending} shards over the folder's", speed, at_least=0.9)
        figure(f"the same by CPU time, {ending}", work)


def test_ten_times_as_many_shards(benchmark, figure, timed, real_data, tmp_path):
    """What ten times the rows cost is measured on a folder, which holds no image in memory."""
    source = real_data / "five/test"
    samples = samples_of(open_dataset(source))
    tenfold = [
        (x.replace("/", f"/{n}_"), image, row) for n in range(10) for x, image, row in samples
    ]
    for times, rows in ((1, samples), (10, tenfold)):
        for ending in _ENDINGS:
            write_shards(tmp_path / f"{ending}{times}", rows, ending, 4 * times)
        folder = tmp_path / f"folder{times}"
        for name, image, _ in rows:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(image)
        lines = (json.dumps({"file_name": name, **fields}) for name, _, fields in rows)
        (folder / "metadata.jsonl").write_text("\n".join(lines))
    # The demo model knows no photos, and is audited all the same once both of these are given.
    stated = ("--classes", "cat,chair,dog,person,table", "--preprocess", "unit")
    audit = ("ifef", "audit", "--model", DEMO_MODEL, *stated, *_PLAIN, "--no-images")

    def growth(kind):
        places = (tmp_path / f"{kind}{times}" for times in (1, 10))
        one, ten = (timed(*audit, "--data", x, "--out", tmp_path / "out").peak_mb for x in places)
        return ten - one

    grown = benchmark.pedantic(lambda: {x: growth(x) for x in ("folder", *_ENDINGS)}, rounds=1)

    images_mb = 9 * sum(len(image) for _, image, _ in samples) / 1e6
    figure("more MB for ten times the rows in a folder", grown["folder"])
    for ending in _ENDINGS:
        figure(f"more MB for ten times the {ending} shards", grown[ending])
        share = (grown[ending] - grown["folder"]) / images_mb
        figure(f"the excess as a share of the added images' bytes, {ending}", share, at_most=0.1)


def test_four_huge_pngs(benchmark, figure, timed, tmp_path):
    first = tmp_path / "data/cat/0.png"
    for name in ("cat", "dog"):
        (tmp_path / "data" / name).mkdir(parents=True)
    Image.new("RGBA", (15_800, 15_800), (200, 90, 40, 200)).save(first, compress_level=1)
    for name in ("cat/1.png", "dog/2.png", "dog/3.png"):
        shutil.copyfile(first, tmp_path / "data" / name)
    audit = ("ifef", "audit", "--model", DEMO_MODEL, "--data", tmp_path / "data", "--no-cache")

    run = benchmark.pedantic(lambda: timed(*audit, "--out", tmp_path / "out"), rounds=1)

    figure("audit of four PNGs of 15,800 pixels a side", run)
    figure("its peak over one decoded image", run.peak_mb / (4 * 15_800**2 / 1e6), at_most=2)
