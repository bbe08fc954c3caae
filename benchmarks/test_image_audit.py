"""The whole audit of a folder of photos, beside the runtime alone and the usual script."""

import json
import time
from pathlib import Path

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.colour_models import TWELVE, write_model

RIVALS = Path(__file__).parent / "rivals"


@pytest.fixture
def model(real_data):
    return real_data / "models/five_baseline.onnx"


@pytest.fixture
def free_model(tmp_path):
    """Costs next to nothing, which leaves only ifef's own work to measure."""
    return write_model(tmp_path / "free.onnx", colours=TWELVE[:5], shape=["n", 3, 224, 224])


@pytest.fixture
def train(real_data):
    folder = real_data / "five/train"
    # Every contestant finds the files in the page cache.
    for file in folder.glob("*/*"):
        file.read_bytes()
    return folder


@pytest.fixture
def audit(timed, model, tmp_path):
    """Times the command with the recipe given and no explanations, by default on a cold cache."""

    def run(data, *flags, cache=None, out="report", rounds=1, model=model, env=None):
        return timed(
            *("ifef", "audit", "--model", model, "--data", data, "--preprocess", "unit"),
            *("--no-explain", "--out", tmp_path / out, *flags),
            env={"IFEF_CACHE_DIR": cache or tmp_path / f"cache-{time.time_ns()}", **(env or {})},
            rounds=rounds,
        )

    return run


def test_help(benchmark, timed, figure):
    timing = benchmark.pedantic(lambda: timed("ifef", "--help", rounds=11), rounds=1)

    figure("ifef --help, seconds", timing.seconds, at_most=0.3)


def test_audit_beside_the_runtime_alone(
    benchmark, timed, figure, audit, model, train, first_release, tmp_path
):
    # Rounds alternate, so that a machine that speeds up or slows down favours neither.
    colds, bares = [], []

    def one_round():
        colds.append(audit(train, "--no-cache"))
        bares.append(json.loads(timed("python", RIVALS / "bare_runtime.py", model, train).stdout))

    benchmark.pedantic(one_round, rounds=3)
    released = audit(train, "--no-cache", env=first_release, out="released")
    audit(train, cache=tmp_path / "cache")
    warm = audit(train, cache=tmp_path / "cache", rounds=3)

    cold = float(np.median([each.seconds for each in colds]))
    bare = float(np.median([each["seconds"] for each in bares]))
    figure("cold audits of five/train", "; ".join(map(str, colds)))
    figure("the first release's", released)
    figure("bare runtime", "; ".join(f"{each['seconds']:.2f} s {each['set_up']}" for each in bares))
    figure("warm audit", warm)
    figure("audit's rate / bare runtime's", bare / cold, at_least=0.83)
    peak = float(np.median([each.peak_mb for each in colds]))
    figure("peak memory / the first release's", peak / released.peak_mb, at_most=1)
    figure("warm time / cold time", warm.seconds / cold, at_most=1 / 6)


def test_a_first_audit_with_no_flags(benchmark, timed, figure, audit, model, real_data, tmp_path):
    data, firsts, plains = real_data / "five/test", [], []

    def one_round():
        command = ("ifef", "audit", "--model", model, "--data", data, "--out", tmp_path / "first")
        firsts.append(timed(*command, env={"IFEF_CACHE_DIR": tmp_path / f"cache{len(firsts)}"}))
        plains.append(audit(data, "--no-cache"))

    benchmark.pedantic(one_round, rounds=3)

    first, plain = (float(np.median([each.seconds for each in runs])) for runs in (firsts, plains))
    figure("first audits of five/test", "; ".join(map(str, firsts)))
    figure("plain audits", "; ".join(map(str, plains)))
    figure("first audit's time / plain audit's", first / plain, at_most=3)


def test_audit_beside_the_usual_script(benchmark, timed, figure, audit, model, train):
    ours = benchmark.pedantic(lambda: audit(train, "--json"), rounds=1)
    theirs = timed("python", RIVALS / "usual_script.py", model, train)

    accuracy = json.loads(ours.stdout)["overall"]["accuracy"]["value"]
    assert accuracy == pytest.approx(float(theirs.stdout.split()[-1]), abs=0.002)
    figure("audit of five/train", ours)
    figure("usual script", theirs)
    figure("audit's speed / usual script's", theirs.seconds / ours.seconds, at_least=4.5)


def write_large_photos(sources, folder):
    """Enlarge photos to 12 megapixels, with grain that brings the files near a camera's size."""
    noise = np.random.default_rng(0).integers(-4, 5, (4000, 4000), dtype=np.int8)
    grain = cv2.merge([noise] * 3)
    for source in sources:
        photo = cv2.imread(str(source))
        width, height = (4000, 3000) if photo.shape[1] >= photo.shape[0] else (3000, 4000)
        large = cv2.resize(photo, (width, height), interpolation=cv2.INTER_CUBIC)
        large = cv2.add(large, grain[:height, :width], dtype=cv2.CV_8U)
        target = folder / source.parent.name / source.name
        target.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(target), large, [cv2.IMWRITE_JPEG_QUALITY, 90])
    return folder


@pytest.fixture(scope="module")
def large_photos(real_data, tmp_path_factory):
    sources = sorted((real_data / "five/test").glob("*/*.jpg"))[::2]
    return write_large_photos(sources, tmp_path_factory.mktemp("large"))


def test_fast_decoding_speed(benchmark, timed, figure, audit, model, large_photos):
    sizes = [len(file.read_bytes()) for file in large_photos.glob("*/*")]
    script = ("python", RIVALS / "usual_script.py", model, large_photos, "--inference-only")
    fasts, usuals = [], []

    def one_round():
        usuals.append(timed(*script))
        fasts.append(audit(large_photos, "--fast-decode"))

    benchmark.pedantic(one_round, rounds=3)

    fast, usual = (float(np.median([each.seconds for each in runs])) for runs in (fasts, usuals))
    figure("12-megapixel photos", f"{len(sizes)} of {np.mean(sizes) / 1e6:.1f} MB")
    figure("audits with --fast-decode", "; ".join(map(str, fasts)))
    figure("usual script's decoding and inference", "; ".join(map(str, usuals)))
    figure("--fast-decode's speed / usual script's", usual / fast, at_least=3)


def test_fast_decoding_agreement(benchmark, figure, audit, large_photos, tmp_path):
    audit(large_photos, "--fast-decode", out="fast")
    exact = benchmark.pedantic(lambda: audit(large_photos, out="exact"), rounds=1)

    tables = [pq.read_table(tmp_path / out / "predictions.parquet") for out in ("fast", "exact")]
    figure("audit without --fast-decode", exact)
    for column in ("prediction", "lighting", "background"):
        same = np.equal(*(table[column].to_pylist() for table in tables))
        figure(f"same {column} as the exact path", f"{same.sum()} of {len(same)}")
    change = np.abs(np.subtract(*(table["probabilities"].to_pylist() for table in tables))).max(1)
    figure("largest change in an image's probabilities, median", float(np.median(change)))
    figure("largest change in an image's probabilities, at most", float(change.max()))


def test_ten_times_the_images(benchmark, figure, audit, free_model, train, tmp_path):
    """A real model's steady cost an image would hide anything of ifef's that grows faster."""
    # Bytes after a JPEG's end change its hash and not its pixels, so the cache gets no hits. A
    # second end marker keeps it on the decoder's usual path.
    header, *rows = (train / "metadata.csv").read_text().splitlines()
    assert header.startswith("file_name,")
    lines = [header]
    for copy in range(10):
        for row in rows:
            name, _, rest = row.partition(",")
            target = tmp_path / "many" / name.replace("/", f"/{copy}-")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes((train / name).read_bytes() + bytes([copy]) + b"\xff\xd9")
            lines.append(f"{target.relative_to(tmp_path / 'many')},{rest}")
    (tmp_path / "many/metadata.csv").write_text("\n".join(lines))

    flags = ("--classes", "cat,chair,dog,person,table")
    few = audit(train, *flags, model=free_model)
    many = benchmark.pedantic(lambda: audit(tmp_path / "many", *flags, model=free_model), rounds=1)

    figure(f"audit of {len(rows):,} images", few)
    figure(f"audit of {10 * len(rows):,} images", many)
    figure("growth in time", many.seconds / few.seconds, at_most=11)
    figure("growth in peak memory", many.peak_mb / few.peak_mb, at_most=1.5)


@pytest.mark.parametrize("photos", ["train", "large_photos"])
def test_the_hosts_work(benchmark, figure, timed, free_model, first_release, photos, request):
    """What limits a GPU: the pipeline on one core, with a model that costs next to nothing."""
    count, goal = (2000, 2) if photos == "train" else (40, None)
    command = (
        "python",
        RIVALS / "host_rate.py",
        free_model,
        request.getfixturevalue(photos),
        count,
    )
    ours, released = [], []

    def one_round():
        ours.append(float(timed(*command).stdout))
        released.append(float(timed(*command, env=first_release).stdout))

    benchmark.pedantic(one_round, rounds=3)

    figure(f"{photos}: images a second on one core", float(np.median(ours)))
    figure(
        "the same / the first release's",
        float(np.median(ours) / np.median(released)),
        at_least=goal,
    )
