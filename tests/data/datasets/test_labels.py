"""Label tables in the shapes in which well-known datasets are published."""

import json

import pytest

from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DataSpec
from ifef.data.datasets import open_dataset
from ifef.data.datasets.matching import match_files
from ifef.data.datasets.pooling import pool_splits
from tests.data.datasets.test_datasets import labelled, lay_out
from tests.photos import put


def published(root, images, tables):
    """Lay out images, and tables whose rows are given between slashes with spaces."""
    lay_out(root, images)
    for name, text in tables.items():
        put(root / name, text.replace(" / ", "\n") + "\n")
    return root


def opened(root, images, tables, **spec):
    return open_dataset(published(root, images, tables), DataSpec(**spec))


FAIRFACE = (
    "train/1.jpg train/2.jpg val/1.jpg val/2.jpg",
    {
        "fairface_label_train.csv": "file,age,gender / train/1.jpg,3-9,Female / "
        "train/2.jpg,3-9,Male",
        "fairface_label_val.csv": "file,age,gender,service_test / val/1.jpg,3-9,Male,True / "
        "val/2.jpg,20-29,Female,False",
    },
)
WATERBIRDS = (
    "001.Albatross/a.jpg 001.Albatross/b.jpg 009.Blackbird/c.jpg 010.Wren/d.jpg 010.Wren/e.jpg "
    "011.Lark/f.jpg",
    {
        "metadata.csv": "img_id,img_filename,y,split,place / 1,001.Albatross/a.jpg,1,2,1 / "
        "2,001.Albatross/b.jpg,1,0,0 / 3,009.Blackbird/c.jpg,0,2,0 / 4,010.Wren/d.jpg,0,1,1 / "
        "5,010.Wren/e.jpg,0,0,1 / 6,011.Lark/f.jpg,0,2,1"
    },
)
AB = {"a.jpg": "cat", "b.jpg": "dog"}
SHAPES = {
    "FairFace": (*FAIRFACE, {"label_column": "gender"}, {"1.jpg": "Male", "2.jpg": "Female"}),
    "Waterbirds": (
        *WATERBIRDS,
        {},
        {"001.Albatross/a.jpg": "1", "009.Blackbird/c.jpg": "0", "011.Lark/f.jpg": "0"},
    ),
    "HAM10000": (
        "HAM10000_images_part_1/ISIC_1.jpg HAM10000_images_part_2/ISIC_2.jpg",
        {"HAM10000_metadata.csv": "lesion_id,image_id,dx / HAM_1,ISIC_1,nv / HAM_1,ISIC_2,mel"},
        {},
        {"HAM10000_images_part_1/ISIC_1.jpg": "nv", "HAM10000_images_part_2/ISIC_2.jpg": "mel"},
    ),
    "ISIC 2019": (
        "Input/ISIC_1.jpg Input/ISIC_2.jpg",
        {
            "Training_GroundTruth.csv": "image,MEL,NV,UNK / ISIC_1,0.0,1.0,0.0 / "
            "ISIC_2,1.0,0.0,0.0",
            "Training_Metadata.csv": "image,sex / ISIC_1,male / ISIC_2,female",
        },
        {},
        {"Input/ISIC_1.jpg": "NV", "Input/ISIC_2.jpg": "MEL"},
    ),
    "Roboflow": (
        "test/a.jpg test/b.jpg train/c.jpg",
        {"test/_classes.csv": "filename, cat, dog / a.jpg, 1, 0 / b.jpg, 0, 1"},
        {},
        AB,
    ),
    "CelebA": (
        "img_align_celeba/1.jpg img_align_celeba/2.jpg img_align_celeba/3.jpg",
        {
            "Anno/list_attr_celeba.txt": "3 / Bald Male / 1.jpg -1  1 / 2.jpg  1  1 / 3.jpg -1 -1",
            "Anno/identity_CelebA.txt": "1.jpg 28 / 2.jpg 29 / 3.jpg 86",
            "Eval/list_eval_partition.txt": "1.jpg 0 / 2.jpg 2 / 3.jpg 2",
        },
        {"label_column": "male"},
        {"img_align_celeba/2.jpg": "1", "img_align_celeba/3.jpg": "-1"},
    ),
    "classes beside an attribute": (
        "aligned/a.jpg aligned/b.jpg aligned/c.jpg",
        {"metadata.csv": "3 / Indoors cat dog / a.jpg 1 1 -1 / b.jpg 1 -1 1 / c.jpg -1 -1 1"},
        {},
        {"aligned/a.jpg": "cat", "aligned/b.jpg": "dog", "aligned/c.jpg": "dog"},
    ),
    "NIH": (
        "images_001/images/1_0.png images_002/images/2_0.png",
        {
            "Data_Entry_2017.csv": "Image Index,Finding Labels,Patient Age,View Position / "
            "1_0.png,Mass|Hernia,060Y,PA / 2_0.png,Hernia,045Y,AP"
        },
        {"label_column": "view position"},
        {"images_001/images/1_0.png": "PA", "images_002/images/2_0.png": "AP"},
    ),
    "CheXpert": (
        "train/p0/v.jpg valid/p1/v.jpg valid/p2/v.jpg valid/p3/v.jpg valid/p4/v.jpg",
        {
            "train.csv": "Path,Edema / CheXpert-v1.0/train/p0/v.jpg,1.0",
            "valid.csv": "Path,Edema / CheXpert-v1.0/valid/p1/v.jpg,1.0 / "
            "CheXpert-v1.0/valid/p2/v.jpg,0.0 / CheXpert-v1.0/valid/p3/v.jpg,-1.0 / "
            "CheXpert-v1.0/valid/p4/v.jpg,",
        },
        {"label_column": "Edema"},
        {"p1/v.jpg": "1", "p2/v.jpg": "0"},
    ),
    "Fitzpatrick17k": (
        "5e82.jpg fa29.jpg",
        {
            "fitzpatrick17k.csv": "md5hash,label,url / 5e82,cat,http://h/x.jpg / fa29,dog,http://h/y.jpg"
        },
        {},
        {"5e82.jpg": "cat", "fa29.jpg": "dog"},
    ),
    "DDI": (
        "000001.png 000002.png",
        {
            "ddi_metadata.csv": ",DDI_ID,DDI_file,malignant / 0,1,000001.png,True / "
            "1,2,000002.png,False"
        },
        {"label_column": "malignant"},
        {"000001.png": "True", "000002.png": "False"},
    ),
    "ImageNet": (
        "ILSVRC/Data/val/V_1.JPEG ILSVRC/Data/val/V_2.JPEG ILSVRC/Data/train/n01/n01_1.JPEG",
        {
            "LOC_val_solution.csv": "ImageId,PredictionString / V_1,n01 1 2 3 4 n01 5 6 7 8 / "
            "V_2,n02 1 2 3 4",
            "LOC_train_solution.csv": "ImageId,PredictionString / n01_1,n01 1 2 3 4",
        },
        {},
        {"ILSVRC/Data/val/V_1.JPEG": "n01", "ILSVRC/Data/val/V_2.JPEG": "n02"},
    ),
    "GTSRB": (
        "Images/00000.ppm Images/00001.ppm",
        {"GT-final_test.csv": "Filename;Width;ClassId / 00000.ppm;53;16 / 00001.ppm;42;1"},
        {},
        {"Images/00000.ppm": "16", "Images/00001.ppm": "1"},
    ),
    "Tiny ImageNet": (
        "test/images/t0.JPEG val/images/v0.JPEG val/images/v1.JPEG train/n01/images/0.JPEG",
        {"val/val_annotations.txt": "v0.JPEG\tn01\t0\t3\t44\t62 / v1.JPEG\tn02\t5\t5\t57\t59"},
        {},
        {"images/v0.JPEG": "n01", "images/v1.JPEG": "n02"},
    ),
    "UTKFace": (
        "25_0_3_2017.jpg.chip.jpg 61_1_0_2016.jpg.chip.jpg 39_1_2015.jpg.chip.jpg",
        {},
        {"name_pattern": "{age}_{gender}_{race}_*", "label_column": "gender"},
        {"25_0_3_2017.jpg.chip.jpg": "0", "61_1_0_2016.jpg.chip.jpg": "1"},
    ),
    "a class with the mark in it": (
        "great_dane_1.jpg pug_2.jpg",
        {},
        {"name_pattern": "{label}_{number}.jpg"},
        {"great_dane_1.jpg": "great_dane", "pug_2.jpg": "pug"},
    ),
    "metadata at any depth": (
        "x/a.jpg y/z/a.jpg",
        {
            "x/metadata.csv": "image_file_name,label,n / a.jpg,cat,one",
            "y/z/metadata.jsonl": '{"image_file_name": "a.jpg", "label": "dog", "n": 2}',
        },
        {},
        {"x/a.jpg": "cat", "y/z/a.jpg": "dog"},
    ),
    "a competition": (
        "test/1.jpg test/2.jpg train/1.jpg train/2.jpg",
        {
            "train.csv": "id,target / 1,cat / 2,dog",
            "sample_submission.csv": "id,target / 1,cat / 2,cat",
        },
        {},
        {"1.jpg": "cat", "2.jpg": "dog"},
    ),
    "GTSRB as Kaggle has it": (
        "Meta/0.png Meta/1.png Test/00000.png Test/00001.png Train/0/a.png",
        {
            "Meta.csv": "Path,ClassId / Meta/0.png,0 / Meta/1.png,1",
            "Test.csv": "ClassId,Path / 1,Test/00000.png / 0,Test/00001.png",
        },
        {},
        {"00000.png": "1", "00001.png": "0"},
    ),
    "a JSON map": ("a.jpg b.jpg", {"labels.json": '{"a.jpg": "cat", "b.jpg": "dog"}'}, {}, AB),
    "JSON pairs": ("a.jpg b.jpg", {"d.json": '{"labels": [["a", "cat"], ["b", "dog"]]}'}, {}, AB),
    "FiftyOne": (
        "data/a.jpg data/b.jpg",
        {"labels.json": '{"classes": ["dog", "cat"], / "labels": {"a": 1, "b": 0}}'},
        {},
        {"data/a.jpg": "cat", "data/b.jpg": "dog"},
    ),
    "Vertex AI": (
        "a.jpg b.jpg c.jpg",
        {"e.csv": "TRAIN,gs://x/c.jpg,cat / TEST,gs://x/a.jpg,cat / TEST,gs://x/b.jpg,dog"},
        {},
        AB,
    ),
    "y is a place": (
        "cat/a.jpg dog/b.jpg dog/c.jpg",
        {"metadata.csv": "file,y / cat/a.jpg,10 / dog/b.jpg,20 / dog/c.jpg,30"},
        {},
        {"cat/a.jpg": "cat", "dog/b.jpg": "dog", "dog/c.jpg": "dog"},
    ),
    "splits inside classes": (
        "cat/train/a.jpg cat/test/b.jpg dog/train/c.jpg dog/test/d.jpg",
        {},
        {},
        {"cat/test/b.jpg": "cat", "dog/test/d.jpg": "dog"},
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_published_dataset_opens_unedited_and_again_from_what_is_stored(tmp_path, shape):
    images, tables, spec, expected = SHAPES[shape]

    dataset = opened(tmp_path, images, tables, **spec)

    assert labelled(dataset) == expected
    assert labelled(open_dataset(dataset.location, dataset.spec)) == expected
    assert bool(dataset.doubts) == (shape == "a competition")
    assert len(dataset.skipped) == {"CheXpert": 2, "UTKFace": 1}.get(shape, 0)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("shape", ["FairFace", "Waterbirds", "HAM10000", "Roboflow", "CelebA"])
def test_it_opens_as_a_european_spreadsheet_saves_it(tmp_path, shape, encoding):
    images, tables, spec, expected = SHAPES[shape]
    for name, text in tables.items():
        saved = text.replace(",", ";").replace(" / ", "\r\n") + "\r\n\r\n"
        put(tmp_path / name, saved.encode(encoding))

    assert labelled(opened(tmp_path, images, {}, **spec)) == expected


@pytest.mark.parametrize(
    "path",
    [
        "https://bucket.example/x/{}.jpg?sig=1/2",
        "s3://bucket/export/{}.jpg",
        "/data/upload/3/8a3f2b1c-{}.jpg",
        "/data/local-files/?d=photos%2F{}.jpg",
        "export\\batch 1\\{}.JPG",
        "val/{}",
    ],
)
@pytest.mark.parametrize("folder", ["", "images/"])
def test_a_prefix_that_the_files_lack_is_passed_over(tmp_path, path, folder):
    table = f"link,label / {path.format('a')},cat / {path.format('b')},dog"

    dataset = opened(tmp_path, f"{folder}a.jpg {folder}b.jpg", {"export.csv": table})

    assert labelled(dataset) == {f"{folder}a.jpg": "cat", f"{folder}b.jpg": "dog"}


def test_a_row_for_an_absent_file_never_takes_its_namesake(tmp_path):
    dataset = open_dataset(lay_out(tmp_path / "test", "cat/1.jpg cat/2.jpg"))
    names = ["dog/2.jpg", "cat/1.jpg", "train/cat/2.jpg"]

    assert match_files(names, dataset, source="t").tolist() == [-1, 0, -1]


def test_what_was_chosen_is_said(tmp_path):
    notes = " ".join(opened(tmp_path, *SHAPES["HAM10000"][:2]).notes)

    assert "HAM10000_metadata.csv, whose column 'image_id' names the images" in notes
    assert "The labels are the column 'dx'" in notes


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"x.csv": "f,label / a,c / b,d", "y.csv": "f,label / a,d / b,c"}, r"--labels \S+x.csv"),
        ({"x.csv": "l,r,label / a,b,c / b,a,d"}, "l, r could each name the images"),
        (
            {"x.csv": "f,target,category / a,1,c / b,1,d"},
            "--label-column target. The columns are f",
        ),
        ({"x.csv": "f,m,w,c,d / a,1,0,1,0 / b,0,1,0,1"}, "could be m,w or c,d"),
        ({"x.csv": "f,kind,site / a,c,x / b,d,y"}, "--label-column one of f, kind, site"),
        ({"x.csv": "f,label / y,c / z,d"}, "Not read: x.csv .No column .* are f, label"),
        ({"x.xlsx": "PK\x03\x04"}, "Not read: x.xlsx .*not text"),
        (
            {"x.csv": "f,label / a,Mass|Hernia / b,Hernia"},
            "row 2 has several labels: 'Mass|Hernia'",
        ),
        ({"x.jsonl": '{"f": "a", "label": [1, 2]} / {"f": "b", "label": [1]}'}, "several labels"),
        ({"instances.json": "{}"}, "is a COCO dataset(.|\n)*ifef prepare coco"),
    ],
)
def test_where_no_one_reading_fits_the_error_names_the_table_and_the_flag(
    tmp_path, tables, message
):
    with pytest.raises(InputError, match=message):
        opened(tmp_path, "a.jpg b.jpg", tables)


@pytest.mark.parametrize(
    ("kind", "images", "file"),
    [
        ("COCO", "train2017/a.jpg val2017/b.jpg", "annotations/instances_val2017.json"),
        ("COCO", "test/a.jpg train/b.jpg", "test/_annotations.coco.json"),
        ("VOC", "JPEGImages/a.jpg SegmentationClass/a.png", "Annotations/a.xml"),
        ("VOC", "VOC2007/JPEGImages/a.jpg VOC2012/JPEGImages/a.jpg", "VOC2007/Annotations/a.xml"),
        ("VOC", "JPEGImages/a.jpg JPEGImages/b.jpg", "Annotations/a.xml"),
        ("YOLO", "images/train/a.jpg images/val/b.jpg", "labels/val/b.txt"),
        ("YOLO", "valid/images/a.jpg train/images/b.jpg", "valid/labels/a.txt"),
    ],
)
def test_the_folders_of_a_detection_dataset_are_never_classes(tmp_path, kind, images, file):
    with pytest.raises(InputError, match=f"is a {kind} dataset"):
        opened(tmp_path, images, {file: "0 0.5 0.5 1 1"})

    assert len(open_dataset(tmp_path, labelled=False)) == 2


@pytest.mark.parametrize(
    "table",
    [
        "file,label / cat/a.jpg,dog",
        "file,label,xmin,ymin,xmax,ymax / cat/a.jpg,dog,1,1,50,50 / dog/b.jpg,cat,1,1,50,50",
    ],
)
def test_a_stray_table_leaves_class_folders_as_they_are_and_is_named(tmp_path, table):
    dataset = opened(tmp_path, "cat/a.jpg dog/b.jpg", {"stray.csv": table})

    assert (labelled(dataset), dataset.attributes) == ({"cat/a.jpg": "cat", "dog/b.jpg": "dog"}, {})
    assert "Not read: stray.csv" in dataset.warnings[0]


def test_an_error_about_the_classes_names_what_was_not_read(tmp_path):
    dataset = opened(tmp_path, "x/a.jpg y/b.jpg", {"metadata.csv": "file,kind / a,cat / b,dog"})

    with pytest.raises(InputError, match="one of file, kind"), dataset.hinting():
        raise InputError("The model lacks x.", "Rename it.")


def test_a_named_table_chooses_its_split_and_its_images(tmp_path, monkeypatch):
    tables = {"lists/mine.csv": "file,label / val/a.jpg,cat / val/b.jpg,dog"}
    published(tmp_path, "test/a.jpg val/a.jpg val/b.jpg val/c.jpg", tables)
    monkeypatch.chdir(tmp_path / "lists")

    dataset = open_dataset(tmp_path, DataSpec(labels="mine.csv"))

    assert (labelled(dataset), dataset.split.name, dataset.skipped) == (AB, "val", ())
    assert "Left out 1 image" in " ".join(dataset.notes)
    assert dataset.spec.labels == str(tmp_path / "lists/mine.csv")


def test_one_table_of_bare_names_serves_every_split_and_only_real_losses_count(tmp_path):
    table = {"all.csv": "id,label / a,cat / b,dog / c,cat / gone,dog"}

    dataset = opened(tmp_path, "test/a.jpg test/b.jpg train/c.jpg", table)

    assert (labelled(dataset), [each.file for each in dataset.skipped]) == (AB, ["gone"])


def by_column(root, heading, values, **spec):
    rows = [f"{n}.jpg,{'cd'[n % 2]},{value}" for n, value in enumerate(values.split())]
    table = {"metadata.csv": " / ".join([f"file,label,{heading}", *rows])}
    return opened(root, [f"{n}.jpg" for n in range(len(rows))], table, **spec)


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("split", "0 1 2"),
        ("split", "0 0 2"),
        ("Partition", "1.0 2.0 3.0"),
        ("split", "train Train valid"),
        ("set", "train train dev"),
        ("data_split", "train val holdout"),
    ],
)
def test_the_held_out_rows_are_taken_however_they_are_spelt(tmp_path, heading, values):
    dataset = by_column(tmp_path, heading, values)

    assert (dataset.files.tolist(), dataset.doubts, dataset.skipped) == (["2.jpg"], (), ())
    assert f"1 row with {heading}=" in dataset.notes[0]


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("split", "0 0 1"),
        ("fold", "0 1 2"),
        ("is_train", "True True False"),
        ("Usage", "Training Training PublicTest"),
        ("part", "a train test"),
    ],
)
def test_an_unused_split_stops_a_gate_until_its_rows_are_chosen(tmp_path, heading, values):
    dataset = by_column(tmp_path, heading, values)
    chosen = by_column(tmp_path, heading, values, where={heading: values.split()[-1]})

    assert (len(dataset), dataset.warnings[0]) == (3, dataset.doubts[0])
    with pytest.raises(InputError, match=f"looks like a split(.|\n)*--where {heading}="):
        dataset.refuse_doubts()
    assert (chosen.files.tolist(), chosen.doubts) == (["2.jpg"], ())


@pytest.mark.parametrize(("heading", "values"), [("vehicle", "train bus car"), ("set", "A B C")])
def test_an_ordinary_column_is_no_split(tmp_path, heading, values):
    dataset = by_column(tmp_path, heading, values)

    assert (len(dataset), dataset.warnings) == (3, ())


@pytest.mark.parametrize(
    ("where", "stems"),
    [
        ({"place": 1}, "af"),
        ({"split": "val"}, "d"),
        ({"split": 0}, "be"),
        ({"split": ["val", "test"], "PLACE": "1"}, "adf"),
        ({"split": "0,1"}, "bde"),
        ({"folder": "010.Wren"}, "d"),
    ],
)
def test_where_keeps_the_rows_that_meet_every_column(tmp_path, where, stems):
    dataset = opened(tmp_path, *WATERBIRDS, where=where)

    assert "".join(file[-5] for file in dataset.files) == stems
    assert len(dataset.attributes["place"].levels) == len(set(dataset.attributes["place"].codes))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"where": {"plac": 1}}, "no column 'plac'. Did you mean 'place'"),
        ({"where": {"place": 7}}, "values of place are 0, 1"),
        ({"where": {"split": 1, "y": 1}}, "No row .* split=1 and y=1"),
        ({"file_column": "name"}, "no column 'name'"),
        ({"label_column": "plac"}, "Did you mean 'place'"),
        ({"label_column": "y,place"}, "row 2 has several labels: y, place"),
        ({"labels": "absent.csv"}, "Cannot read .*absent.csv"),
        ({"name_pattern": "{a}{b}"}, "cannot be read"),
        ({"name_pattern": "{a}_{b}"}, "No image .* fits"),
    ],
)
def test_a_choice_that_cannot_apply_is_refused(tmp_path, spec, message):
    with pytest.raises(InputError, match=message):
        opened(tmp_path, *WATERBIRDS, **spec)


def test_where_chooses_among_split_folders_and_is_never_ignored(tmp_path):
    lay_out(tmp_path, "train/cat/a.jpg val/cat/b.jpg test/cat/c.jpg")

    dataset = open_dataset(tmp_path, DataSpec(where={"split": "valid"}))

    assert dataset.files.tolist() == open_dataset(dataset.location, dataset.spec).files.tolist()
    assert dataset.files.tolist() == ["cat/b.jpg"]
    for where in ({"split": "train"}, {"split": "7"}, {"site": "a"}):
        with pytest.raises(InputError):
            open_dataset(tmp_path / "val", DataSpec(where=where))


def test_a_group_whose_images_were_all_skipped_can_be_named(tmp_path):
    table = "file,label,site / a.jpg,cat,x / b.jpg,-1,y / gone.jpg,dog,z / c.jpg,dog,x"

    dataset = opened(tmp_path, "a.jpg b.jpg c.jpg", {"metadata.csv": table})

    assert [(x.file, x.attributes) for x in dataset.skipped] == [
        ("gone.jpg", {"site": "z"}),
        ("b.jpg", {"site": "y"}),
    ]
    assert dataset.skipping(0, "damaged").attributes == {"site": "x"}
    assert "-1 is taken for none" in dataset.warnings[0]


def test_numbers_in_names_and_with_a_unit_are_quantities(tmp_path):
    names = [f"{age}_{age % 2}.jpg" for age in range(20, 40)]
    table = " / ".join(["file,months", *(f"{name},0{name[:2]}M" for name in names)])

    dataset = opened(tmp_path, names, {"t.csv": table}, name_pattern="{age}_{label}")

    assert dataset.scores["age"].tolist() == dataset.scores["months"].tolist() == [*range(20, 40)]


@pytest.mark.parametrize(
    ("shape", "sizes"),
    [
        ("Waterbirds", {"train": 2, "val": 1, "test": 3}),
        ("FairFace", {"train": 2, "val": 2}),
        ("Tiny ImageNet", {"train": 1, "val": 2}),
    ],
)
def test_training_gets_the_splits_however_they_are_marked(tmp_path, shape, sizes):
    images, tables, spec, _ = SHAPES[shape]

    pooled, splits = pool_splits(published(tmp_path, images, tables), DataSpec(**spec))

    assert {name: splits.has(name).sum() for name in splits.levels} == sizes
    assert all(map(pooled.read, range(len(pooled))))


def copy_scenes(scenes, folder):
    """Copy 40 easy scenes under names that say nothing. Return each one's stem and class."""
    files = [x for each in sorted(scenes.glob("*/")) for x in sorted(each.glob("high-simple*"))[:8]]
    for number, file in enumerate(files):
        put(folder / f"p{number}.jpg", file.read_bytes())
    return [(f"p{number}", file.parent.name) for number, file in enumerate(files)]


def test_the_command_audits_the_test_rows_of_any_table(tmp_path, scenes, demo_model, run):
    rows = [
        f"{stem},{name},{2 * (n % 2)},{n % 3},L{n // 4}"
        for n, (stem, name) in enumerate(copy_scenes(scenes, tmp_path / "d/images"))
    ]
    put(tmp_path / "t.csv", "\n".join(["image_id,subject,split,fold,lesion_id", *rows]))
    audit = ("audit", "--model", demo_model, "--data", tmp_path / "d", "--no-explain", "--json")
    audit += ("--labels", tmp_path / "t.csv", "--out", tmp_path / "out")

    report = json.loads(run(*audit, "--label-column", "subject").stdout)

    assert (report["overall"]["n"], report["overall"]["correct"]) == (20, 20)
    assert any("--cluster lesion_id" in warning for warning in report["warnings"])
    assert "--label-column one of image_id, subject" in " ".join(run(*audit).stderr.split())


@pytest.mark.parametrize("command", ["audit", "table", "inspect", "deploy"])
def test_too_many_groups_are_refused_before_an_image_is_read(tmp_path, demo_model, run, command):
    for number in range(1001):
        put(tmp_path / f"d/{number}.jpg", b"")
    put(tmp_path / "d/t.csv", "file,label,site\n" + "".join(f"{n},cat,s{n}\n" for n in range(1001)))
    put(tmp_path / "p.csv", "file,prediction\n" + "".join(f"{n},cat\n" for n in range(1001)))
    words = {
        "audit": ("audit", "--model", demo_model, "--data"),
        "table": ("audit", "--predictions", tmp_path / "p.csv", "--data"),
        "inspect": ("inspect",),
        "deploy": ("deploy", "--model", demo_model, "--variants", "fp16", "--data"),
    }

    result = run(*words[command], tmp_path / "d", "--by", "site,lighting")

    assert (result.exit_code, "2,002 groups" in result.stderr) == (2, True)


@pytest.mark.parametrize("labels", [None, "Training_GroundTruth.csv"])
def test_the_attributes_may_lie_in_a_second_table(tmp_path, labels):
    dataset = opened(tmp_path, *SHAPES["ISIC 2019"][:2], labels=labels)

    assert dataset.attributes["sex"].values().tolist() == ["male", "female"]
    assert dataset.class_order == ("MEL", "NV", "UNK")


def test_a_named_table_wins_over_the_metadatas_labels_and_keeps_its_columns(tmp_path):
    tables = {"metadata.csv": "file,label,site / b,x,2 / a,x,1", "new.csv": "id,dx / a,cat / b,dog"}

    dataset = opened(tmp_path, "a.jpg b.jpg", tables, labels="new.csv")

    assert (labelled(dataset), dataset.attributes["site"].values().tolist()) == (AB, ["1", "2"])


@pytest.mark.parametrize(
    "table",
    [
        "id,label / 7,cat / 120,dog",
        "file,label / 007.dcm,cat / 120.dcm,dog",
        "n,photo,label / 120,007.jpg,cat / 7,120.jpg,dog",
    ],
    ids=["zeros dropped", "converted", "a running number"],
)
def test_names_that_a_spreadsheet_or_a_conversion_changed_are_found(tmp_path, table):
    dataset = opened(tmp_path, "007.jpg 120.jpg", {"t.csv": table})

    assert labelled(dataset) == {"007.jpg": "cat", "120.jpg": "dog"}


@pytest.mark.parametrize("mark", ["-1", "-1.0", "-100", "NA", "nan", "?", "unlabeled"])
def test_a_mark_for_no_label_is_no_class(tmp_path, mark):
    dataset = opened(tmp_path, "a.jpg b.jpg c.jpg", {"t.csv": f"f,y / a,0.0 / b,{mark} / c,1.0"})

    assert (labelled(dataset), len(dataset.skipped)) == ({"a.jpg": "0", "c.jpg": "1"}, 1)


def test_a_table_of_predictions_gives_no_labels(tmp_path):
    table = {"out.csv": "file,label,prediction / cat/a.jpg,dog,dog / dog/b.jpg,cat,cat"}

    dataset = opened(tmp_path, "cat/a.jpg dog/b.jpg", table)

    assert labelled(dataset) == {"cat/a.jpg": "cat", "dog/b.jpg": "dog"}
    assert "out.csv (It holds predictions)" in dataset.hints[0]


def test_a_row_of_totals_hides_neither_the_splits_nor_the_classes_columns(tmp_path):
    rows = [f"{n}.jpg,{n % 2:.1e},{1 - n % 2},{2 * (n < 20)}" for n in range(24)]
    names = [f"{n}.jpg" for n in range(24)]

    for number, total in enumerate(["Total,12,12,40", "Total,12,12,2"]):
        table = {"t.csv": " / ".join(["file,cat,dog,split", *rows, total])}
        dataset = opened(tmp_path / str(number), names, table)

        assert labelled(dataset) == {f"{n}.jpg": ("dog", "cat")[n % 2] for n in range(20)}
