import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components

from ifef.data.datasets import open_dataset
from ifef.data.datasets.measuring import measure_dataset
from ifef.data.images.duplicates import NEAR, duplicate_warnings, fingerprint, group_duplicates


def texture(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), dtype=np.uint8)
    return cv2.resize(coarse, (320, 240), interpolation=cv2.INTER_CUBIC)


def test_resized_dimmed_and_recompressed_copies_join_their_original():
    photo = texture(0)
    compressed = cv2.imdecode(cv2.imencode(".jpg", photo, [cv2.IMWRITE_JPEG_QUALITY, 50])[1], 1)
    images = [texture(1), photo, cv2.resize(photo, (160, 120)), texture(2), photo // 2, compressed]

    assert group_duplicates(list(map(fingerprint, images))).tolist() == [0, 1, 1, 3, 1, 1]


def test_flat_images_match_only_by_their_bytes():
    prints = [fingerprint(np.full((9, 9, 3), level, dtype=np.uint8)) for level in (0, 200, 0)]

    assert group_duplicates(prints).tolist() == [0, 1, 2]
    assert group_duplicates(prints, np.array([5, 6, 5], dtype=np.uint64)).tolist() == [0, 1, 0]


def test_the_banded_search_finds_what_comparing_all_pairs_finds():
    rng = np.random.default_rng(0)
    prints = [int.from_bytes(rng.bytes(32)) for _ in range(200)]
    for original in prints[:150]:
        flipped = rng.choice(256, rng.integers(0, 30), replace=False)
        prints.append(original ^ sum(1 << int(bit) for bit in flipped))
    near = np.array([[(a ^ b).bit_count() <= NEAR for a in prints] for b in prints])
    count, expected = connected_components(near)

    groups = group_duplicates(prints)

    assert 200 < count < 300
    assert np.array_equal(groups[:, None] == groups, expected[:, None] == expected)


def test_copies_are_reported_and_so_are_their_conflicting_labels():
    files = np.array(["cat/a.jpg", "cat/b.jpg", "cat/c.jpg", "dog/d.jpg"], dtype=object)
    labels = np.array([0, 0, 0, 1])

    copies, conflicts = duplicate_warnings(np.array([1, 2, 1, 2]), labels, files)

    assert "2 duplicate images (cat/c.jpg is cat/a.jpg)" in copies
    assert "1 duplicate with another label than the original (dog/d.jpg is cat/b.jpg)" in conflicts
    assert duplicate_warnings(np.arange(4), labels, files) == ()


def test_measuring_a_dataset_moves_unreadable_files_to_the_skipped(tmp_path):
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat/a.png").write_bytes(b"")
    cv2.imwrite(str(tmp_path / "cat/b.png"), texture(0)[..., ::-1])

    measured = measure_dataset(open_dataset(tmp_path), fingerprints=True)

    assert [(x.file, x.class_) for x in measured.dataset.skipped] == [("cat/a.png", "cat")]
    assert (measured.rows.tolist(), measured.fingerprints) == ([1], [fingerprint(texture(0))])
    assert measured.dataset.attributes["aspect"].values().tolist() == ["wide"]
