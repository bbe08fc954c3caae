"""Ray gives the rows that one machine gives."""

import json
import subprocess
import sys
from contextlib import closing

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

from ifef.core.errors import InputError, UnavailableError
from ifef.core.evidence.options import RunOptions
from ifef.data.datasets import open_dataset
from ifef.inference.runners.classifier import open_classifier
from ifef.inference.scoring import pipeline
from ifef.inference.scoring.ray.actor import Job, Scorer
from ifef.inference.scoring.ray.connection import check_address
from ifef.inference.scoring.ray.scheduling import find_seats
from ifef.workflows.scoring import collect_evidence, open_model_on_dataset
from tests.colour_models import TWELVE, write_model, write_patches
from tests.model_options import model_options
from tests.ray_cluster import (
    free_port,
    guarded_environment,
    kill_tree,
    s3_server,
    two_nodes,
    wait_for,
)

# The attribute logs each image. The worker node hangs inside its second shard, and the head node
# waits for that, so the kill always lands after finished work and during unfinished work.
AUDIT = """
import os, pathlib, sys, time, ifef
model, address, folder = sys.argv[1:]
def logged(image):
    log, stuck = pathlib.Path(folder, os.environ["NODE"]), pathlib.Path(folder, "stuck")
    with log.open("a") as file:
        file.write("x")
    if log.name == "worker" and log.stat().st_size > 40:
        stuck.touch()
        time.sleep(600)
    while log.name == "head" and not stuck.exists():
        time.sleep(0.05)
    return int(image[0, 0, 0])
ifef.audit_model(
    model, "s3://photos/test", preprocess="unit", ray=address, attributes={"red": logged},
    explain=False, images=False, out=folder + "/audit",
)
"""


def test_seats_are_one_a_gpu_or_one_for_a_few_cores():
    nodes = [
        {"NodeID": "head", "Alive": True, "Resources": {}},
        {"NodeID": "cpu", "Alive": True, "Resources": {"CPU": 10.0}},
        {"NodeID": "gpu", "Alive": True, "Resources": {"CPU": 3.0, "GPU": 2.0}},
        {"NodeID": "dead", "Alive": False, "Resources": {"CPU": 8.0, "GPU": 8.0}},
    ]

    def seats(on_gpus):
        return [(seat.node, seat.cores, seat.gpus) for seat in find_seats(nodes, on_gpus=on_gpus)]

    assert seats(False) == [("cpu", 4, 0), ("cpu", 3, 0), ("cpu", 3, 0), ("gpu", 3, 0)]
    assert seats(True) == [("gpu", 2, 1), ("gpu", 1, 1)]


def test_an_actor_keeps_its_decoders_and_judges_by_the_whole_job(tmp_path, monkeypatch):
    data, model = write_patches(tmp_path / "data"), write_model(tmp_path / "m.onnx")
    dataset, options = open_dataset(data), RunOptions(cache=False)
    job = Job(
        model_files={"m.onnx": model.read_bytes()},
        opener=lambda model, _: open_classifier(model, provider="cpu"),
        options=options,
        sources=(),
        images=100_000,
        variables={},
    )
    monkeypatch.setattr(pipeline, "_MOST_THREADS_ALONE", 0)
    scorer, children = Scorer(), []
    scorer.start(job, threads=1)

    before = set(psutil.Process().children())
    with closing(scorer._decoders):
        for rows in (np.arange(30), np.arange(30, 60)):
            scored = scorer.score(dataset.take(rows))
            children.append(set(psutil.Process().children()) - before)

    assert len(children[0]) == 1
    assert children[0] == children[1]
    assert (scored.outputs[0]["probabilities"].argmax(axis=1) == dataset.labels.codes[30:]).all()


def test_a_wrong_address_fails_at_once():
    with pytest.raises(InputError, match="not the address"):
        check_address("locale")
    with pytest.raises(UnavailableError, match="No Ray cluster answers"):
        check_address(f"127.0.0.1:{free_port()}")


def test_no_row_is_lost_or_doubled_when_a_node_is_killed(tmp_path):
    pytest.importorskip("ray")
    data = write_patches(tmp_path / "data", "abcdefghijkl", count=14, colours=TWELVE)
    (data / "c/broken.png").write_bytes(b"")
    model = write_model(tmp_path / "m.onnx", colours=TWELVE, external="m.data")
    alone = collect_evidence(
        open_model_on_dataset(model, data, model_options(preprocess="unit", cache=False))
    )
    env = guarded_environment(tmp_path) | {"IFEF_CACHE_DIR": str(tmp_path / "cache")}

    with s3_server(env, data) as env, two_nodes(env) as (address, env, worker):
        command = [sys.executable, "-c", AUDIT, model, address, tmp_path]
        driver = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)
        try:
            wait_for(lambda: (tmp_path / "stuck").exists() or driver.poll() is not None)
            kill_tree(worker)
            errors = driver.communicate(timeout=300)[1]
        finally:
            driver.kill()

    assert driver.returncode == 0, errors
    assert "A Ray actor was lost" in errors
    table = pq.read_table(tmp_path / "audit/predictions.parquet").to_pydict()
    report = json.loads((tmp_path / "audit/report.json").read_text())
    assert table["file"] == alone.predictions.files.tolist()
    assert np.array_equal(np.float32(table["probabilities"]), alone.predictions.probabilities)
    assert table["brightness"] == alone.predictions.scores["brightness"].tolist()
    assert [each["file"] for each in report["samples"]["skipped"]] == ["c/broken.png"]
    assert report["run"]["hardware"]["ray_nodes"] == "2"
    assert (tmp_path / "outbound.log").read_text() == ""


def test_a_local_cluster_contacts_nothing_and_keeps_the_users_cache(tmp_path):
    pytest.importorskip("ray")
    data, model = write_patches(tmp_path / "data"), write_model(tmp_path / "m.onnx")
    env = guarded_environment(tmp_path)
    for name in ("IFEF_CACHE_DIR", "XDG_CACHE_HOME"):
        env.pop(name, None)
    flags = ["--preprocess", "unit", "--ray", "local", "--no-explain", "--no-images", "--json"]

    done = subprocess.run(
        [sys.executable, "-m", "ifef", "audit", "--model", model, "--data", data.name, *flags],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
        check=False,
    )

    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["samples"]["audited"], report["overall"]["accuracy"]["value"]) == (60, 1)
    assert list(tmp_path.rglob("results-1.sqlite"))
    assert (tmp_path / "outbound.log").read_text() == ""
