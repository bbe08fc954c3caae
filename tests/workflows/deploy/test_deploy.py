import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifef.audit.variants import Drift, recommend
from ifef.core.estimates import Estimate
from ifef.core.evidence.data_spec import DataSpec
from ifef.data.datasets import open_dataset
from ifef.data.scenes import write_scenes
from ifef.inference.builds.variants import parse_variants
from ifef.inference.model.file import load_model
from ifef.inference.scoring import preparing
from ifef.inference.timing import speed
from ifef.inference.timing.rounds import time_in_turns
from ifef.workflows.audit.model import audit_model
from ifef.workflows.deploy import audit_deployment
from ifef.workflows.deploy.calibration import open_calibration, take_evenly
from tests.graphs import changed_in_the_dark


@pytest.fixture(scope="module", autouse=True)
def brief_timings():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            speed, "time_in_turns", lambda work, seconds: time_in_turns(work, seconds=0.02)
        )
        yield


@pytest.fixture(scope="module")
def dataset(tmp_path_factory, scenes):
    """A lopsided train split, which also holds a renamed copy of one test image."""
    root = tmp_path_factory.mktemp("splits")
    shutil.copytree(scenes, root / "test")
    write_scenes(root / "train", per_cell=10, seed=2, sizes={"chair/high/simple": 90})
    (root / "train/metadata.csv").unlink()
    shutil.copy(root / "test/chair/low-simple-000.jpg", root / "train/chair/leaked.jpg")
    return root


@pytest.fixture(scope="module")
def bare_model(tmp_path_factory, demo_model):
    """The demo model without its metadata, so that recipe and classes must be inherited."""
    model = onnx.load(demo_model)
    del model.metadata_props[:]
    onnx.save(model, path := tmp_path_factory.mktemp("model") / "bare.onnx")
    return path


@pytest.fixture(scope="module")
def built(tmp_path_factory, bare_model, dataset):
    out = tmp_path_factory.mktemp("out")
    variants = "cpu:fp32,cpu:fp16,cpu:int8"
    return audit_deployment(bare_model, dataset, variants=variants, preprocess="unit", out=out), out


@pytest.fixture
def deploy(run, demo_model, scenes, tmp_path):
    def invoke(variants, *flags, model=demo_model, data=scenes):
        common = ("--model", model, "--data", data, "--out", tmp_path / "out")
        return run("deploy", *common, "--variants", variants, *flags)

    return invoke


@pytest.fixture
def dark(demo_model, tmp_path):
    return changed_in_the_dark(demo_model, tmp_path / "dark.onnx", factor=-1.0)


def test_each_build_is_smaller_close_to_the_reference_and_kept(built):
    deployment, out = built
    same, half, int8 = deployment.variants

    assert same.size_bytes > half.size_bytes > int8.size_bytes
    assert 0 == same.drift.max < half.drift.mean < int8.drift.mean < 0.03
    assert [half.file, int8.file] == [str(out / "bare.fp16.onnx"), str(out / "bare.int8.onnx")]
    assert load_model(int8.file).sha256 == int8.run.model_sha256
    assert json.loads((out / "deploy.json").read_text())["recommended"] == deployment.recommended
    for name in ("summary.md", "report.html"):
        assert "4 of 5 layers in int8" in (out / name).read_text()


def test_a_repeated_run_takes_every_score_from_the_cache(built, bare_model, dataset, monkeypatch):
    monkeypatch.setattr(preparing, "decode_photo", lambda *a, **k: pytest.fail("a cache miss"))

    again = audit_deployment(bare_model, dataset, variants="fp32,fp16,int8", preprocess="unit")

    assert [each.drift for each in again.variants] == [each.drift for each in built[0].variants]


def test_a_kept_build_audits_with_no_flag_and_gives_the_same_figures(built, dataset):
    int8 = built[0].variants[2]

    report = audit_model(int8.file, dataset, explain=False, notions="none", cache=False)

    assert "metadata" in report.run.preprocess_source
    assert report.overall.accuracy == int8.accuracy
    assert report.gaps["eo_gap"].value == int8.eo_gap.value
    assert min(cell.accuracy.value for cell in report.cells) == int8.worst_cell_accuracy.value


def test_calibration_is_even_over_the_cells_and_shares_no_image_with_the_audit(built, dataset):
    calibration = built[0].calibration

    assert calibration.data == str(dataset / "train")
    assert (len(calibration.files), calibration.left_out) == (192, 1)
    assert "chair/leaked.jpg" not in calibration.files
    assert len(calibration.by_cell) == 20
    assert max(calibration.by_cell.values()) <= 11


@pytest.mark.parametrize("where", [{}, {"split": "val"}])
def test_calibration_takes_the_training_rows_of_a_table_with_a_split_column(
    scenes, tmp_path, where
):
    data = shutil.copytree(scenes, tmp_path / "one-folder")
    header, *lines = (data / "metadata.csv").read_text().splitlines()
    rows = (f"{line},{('train', 'val', 'test', 'test')[n % 4]}" for n, line in enumerate(lines))
    (data / "metadata.csv").write_text("\n".join([f"{header},split", *rows]))

    candidates = open_calibration(None, open_dataset(data, DataSpec(where=where)))

    assert set(candidates.files) == {line.split(",")[0] for line in lines[::4]}


def test_deploy_and_bench_take_the_dataset_flags(deploy, run, demo_model, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "sites")
    header, *lines = (data / "metadata.csv").read_text().splitlines()
    rows = (f"{line},{'a' if n % 10 else 'b'}" for n, line in enumerate(lines))
    (data / "metadata.csv").write_text("\n".join([f"{header},site", *rows]))
    flags = ("--where", "site=b", "--json")
    brief = ("--seconds", 0.01, "--batch-sizes", 1, "--threads", 1, "--out", tmp_path / "bench")

    deployed = deploy("fp32", *flags, data=data)
    timed = run("bench", "--model", demo_model, "--data", data, *flags, *brief)

    assert json.loads(deployed.stdout)["samples"]["audited"] == 20
    assert json.loads(timed.stdout)["image_source"].startswith("20 images")


@given(st.lists(st.integers(0, 5), min_size=1, max_size=60), st.integers(1, 70), st.integers(0, 9))
def test_an_even_draw_shorts_a_code_only_when_it_has_run_out(codes, count, seed):
    codes = np.array(codes)

    rows = take_evenly(codes, count, np.random.default_rng(seed))

    assert len(set(rows)) == len(rows) == min(count, len(codes))
    taken, held = np.bincount(codes[rows], minlength=6), np.bincount(codes, minlength=6)
    assert np.all((taken == held) | (taken >= taken.max() - 1))


def test_the_model_against_itself_passes_the_gate(deploy, demo_model):
    result = deploy(f"cpu:{demo_model}", "--gate")

    assert result.exit_code == 0
    assert "No variant gets an image wrong" in result.stdout


def test_damage_in_dark_images_only_fails_the_gate_and_is_placed_there(deploy, dark):
    result = deploy(dark, "--gate", "--json")

    (variant,) = json.loads(result.stdout)["variants"]
    assert result.exit_code == 1
    for group in variant["comparison"]["groups"]:
        is_dark = group["group"]["lighting"] == "low"
        assert (group["significant"], group["broken"] > 0) == (is_dark, is_dark)
    assert deploy(dark).exit_code == 0


@pytest.mark.parametrize("copied", [False, True])
def test_the_reference_does_not_carry_the_gate_for_a_broken_build(
    deploy, dark, demo_model, tmp_path, copied
):
    itself = shutil.copy(demo_model, tmp_path / "copy.onnx") if copied else "fp32"

    result = deploy(f"{dark},cpu:{itself}", "--gate")

    assert result.exit_code == 1
    assert "Do not ship." in result.stdout
    assert "File to ship" not in result.stdout


def test_one_passing_build_is_enough_unless_all_are_required(deploy, dark):
    lenient, strict = (deploy(f"{dark},cpu:fp16", flag) for flag in ("--gate", "--require-all"))

    assert (lenient.exit_code, strict.exit_code) == (0, 1)
    assert "fp16.onnx" in lenient.stdout.partition("File to ship")[2]


def test_the_page_gets_the_photos_that_changed_unless_told_not_to(deploy, dark, monkeypatch):
    given = []
    monkeypatch.setattr(
        "ifef.report.html.deploy.render_deploy_page",
        lambda _, pictures: str(given.append(pictures)),
    )

    (variant,) = json.loads(deploy(dark, "--json").stdout)["variants"]
    deploy(dark, "--no-images")

    assert set(given[0]) == {flip["row"] for flip in variant["comparison"]["flips"]} != set()
    assert given[1] == {}


def test_a_broken_audit_passes_no_variant_not_even_the_model_itself(deploy, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "damaged")
    for photo in sorted((data / "chair").glob("low-*"))[:12]:
        photo.write_bytes(b"cut short")

    result = deploy("fp32", "--gate", "--json", data=data)

    assert result.exit_code == 3
    assert json.loads(result.stdout)["recommended"] is None
    assert "were skipped" in json.loads(result.stdout)["summary"]


def test_thresholds_and_cuts_make_the_groups(deploy):
    flags = ("--by", "lighting,brightness:60", "--low-light-below", 255, "--json")

    groups = json.loads(deploy("fp32", *flags).stdout)["variants"][0]["comparison"]["groups"]

    assert [tuple(each["group"].values()) for each in groups if each["n"]] == [
        ("low", "< 60"),
        ("low", "≥ 60"),
    ]


def test_too_few_images_to_rule_out_a_drop_are_inconclusive(deploy, tmp_path):
    write_scenes(tmp_path / "few", per_cell=1, seed=3)

    assert deploy("fp16", "--gate", data=tmp_path / "few").exit_code == 3


def test_related_images_count_as_less_evidence(deploy, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "related")
    header, *lines = (data / "metadata.csv").read_text().splitlines()
    rows = (f"{line},camera {number % 4}" for number, line in enumerate(lines))
    (data / "metadata.csv").write_text("\n".join([f"{header},camera", *rows]))

    alone, related = (
        json.loads(deploy("fp16", "--json", *flags, data=data).stdout)
        for flags in ([], ["--cluster", "camera"])
    )

    assert (alone["verdict"], related["verdict"]) == ("pass", "inconclusive")
    assert related["variants"][0]["agreement"]["low"] < alone["variants"][0]["agreement"]["low"]


def test_overflow_is_counted_by_cell_as_errors(deploy, demo_model, tmp_path):
    broken = changed_in_the_dark(demo_model, tmp_path / "nan.onnx", factor=np.nan)

    deployment = json.loads(deploy(broken, "--json").stdout)

    (variant,) = deployment["variants"]
    assert variant["non_finite"] == sum(variant["non_finite_by_cell"].values()) > 80
    assert all("/low/" in cell for cell in variant["non_finite_by_cell"])
    assert variant["accuracy"]["value"] <= 1 - variant["non_finite"] / 200
    assert any("NaN or infinite" in warning for warning in deployment["warnings"])


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ('"latency_ms"\nmax = 1e-6', 1),
        ('"latency_ms"\nmax = 1e6', 0),
        ('"throughput"\nmin = 1e9', 1),
        ('"throughput"\nmin = 1e-3', 0),
    ],
)
def test_a_policy_reads_the_measured_speed(deploy, tmp_path, rule, code):
    policy = tmp_path / "policy.toml"
    policy.write_text(f'format = 1\n[[rule]]\nmetric = {rule}\ndecide = "estimate"\n')

    assert deploy("cpu:fp32", "--policy", policy).exit_code == code


@pytest.fixture
def variant(built):
    def make(name, verdict, rate, drift=0.0, resident=None):
        return replace(
            built[0].reference,
            name=name,
            is_reference=False,
            verdict=verdict,
            throughput=Estimate(rate, rate - 5, rate + 5),
            resident_throughput=Estimate(*[resident] * 3),
            drift=Drift(drift, drift),
        )

    return make


def test_a_faster_variant_that_does_not_pass_is_not_recommended(variant):
    variants = [
        variant("slow", "pass", 100),
        variant("broken", "fail", 900),
        variant("unsure", "inconclusive", 400),
        variant("quick", "pass", 200, drift=0.02),
    ]

    verdict, name, sentence = recommend(variants, variants[0])

    assert (verdict, name) == ("pass", "quick")
    assert "2.00 times" in sentence
    assert "settle unsure" in sentence
    assert recommend(variants[1:3], variants[0])[:2] == ("inconclusive", None)
    assert recommend(variants[2:], variants[0], require_all=True)[0] == "inconclusive"


@pytest.mark.parametrize(("resident", "chosen"), [((None, None), "fp16"), ((900, 500), "int8")])
def test_a_lead_within_the_noise_goes_to_the_resident_time_or_the_closer_build(
    variant, resident, chosen
):
    int8 = variant("int8", "pass", 200, drift=0.02, resident=resident[0])
    fp16 = variant("fp16", "pass", 195, drift=0.001, resident=resident[1])

    _, name, sentence = recommend([int8, fp16], fp16)

    assert name == chosen
    assert "cannot tell them apart" in sentence
    assert "times" not in sentence


def test_auto_keeps_an_int8_file_on_the_cpu_unless_a_provider_is_named(built):
    half, int8 = (each.file for each in built[0].variants[1:])

    specs = parse_variants([half, int8, f"cuda:{int8}"], provider="cuda", automatic=True)

    assert [spec.provider for spec in specs] == ["cuda", "cpu", "cuda"]


def test_a_files_name_stays_text(deploy, dark, tmp_path):
    odd = dark.rename(dark.with_name("<b>[red]|x.onnx"))

    deploy(odd)

    assert "<b>[red]" not in (tmp_path / "out/report.html").read_text()
    assert r"\<b\>\[red\]\|x" in (tmp_path / "out/summary.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["cpu:int4"], "Did you mean 'cpu:int8'"),
        (["gpu:fp16"], "neither a build nor a file"),
        (["cpu:absent.onnx"], "neither a build nor a file"),
        (["cuda:int8"], "Use tensorrt:int8"),
        ([","], "names nothing"),
        ([__file__], "not an ONNX model"),
        (["cpu:int8"], "Give --calibration"),
        (["cpu:int8", "--calibration", "absent"], "absent"),
        (["cpu:fp16", "--calibration", "."], "only for int8"),
        (["cpu:fp16", "--policy", "strcit"], "Did you mean 'strict'"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(deploy, tmp_path, arguments, words):
    result = deploy(*arguments)

    assert result.exit_code == 2
    assert words in result.stderr
    assert not (tmp_path / "out").exists()


def test_the_audited_images_are_refused_for_calibration(deploy, scenes):
    result = deploy("cpu:int8", "--calibration", scenes)

    assert result.exit_code == 2
    assert "Apart from the audited ones" in result.stderr


def test_an_earlier_build_is_neither_built_from_nor_lost(deploy, tmp_path):
    deploy("cpu:fp16")
    (half,) = (tmp_path / "out").glob("*.onnx")

    assert "is already fp16" in deploy("cpu:int8", model=half).stderr
    assert "Choose another --out" in deploy(half).stderr
    assert half.exists()


def test_real_photos_show_damage_in_the_dark_and_none_in_the_model_itself(real_data, tmp_path):
    model = real_data / "models/five_baseline.onnx"
    for folder in (real_data / "five/test").glob("*/"):
        (tmp_path / "few" / folder.name).mkdir(parents=True)
        for photo in sorted(folder.iterdir())[::8]:
            shutil.copy(photo, tmp_path / "few" / folder.name)
    damaged = changed_in_the_dark(model, tmp_path / "dark.onnx", factor=-1.0)

    deployment = audit_deployment(
        model, tmp_path / "few", variants=["fp32", damaged], preprocess="unit", by="lighting"
    )

    assert [variant.verdict for variant in deployment.variants] == ["pass", "fail"]
    harmed = [each.group for each in deployment.variants[1].comparison.groups if each.broken]
    assert harmed == [{"lighting": "low"}]


@pytest.mark.parametrize("command", [["deploy", "--variants", "fp32"], ["bench"]])
def test_an_audit_in_the_output_folder_is_not_replaced(run, demo_model, scenes, tmp_path, command):
    audit_model(demo_model, scenes, out=tmp_path, explain=False, images=False, notions="none")

    result = run(*command, "--model", demo_model, "--data", scenes, "--out", tmp_path)

    assert result.exit_code == 2
    assert (tmp_path / "predictions.parquet").exists()
