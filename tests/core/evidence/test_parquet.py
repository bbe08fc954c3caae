import numpy as np
import pandas as pd
import pytest

from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.parquet import read_stored_predictions, write_predictions
from ifef.core.evidence.predictions import Predictions, predicted_classes
from ifef.core.storage.records import to_plain


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    scores = rng.dirichlet(np.ones(3), 50).astype(np.float32)
    scores[7] = np.nan
    return Predictions(
        classes=("zebra", "01", "café"),
        y_true=rng.integers(1, 3, 50),
        y_pred=predicted_classes(scores),
        probabilities=scores,
        attributes={
            "lighting": Categorical(np.arange(50) // 25 * 2, ("low", "unused", "high")),
            "digest": Categorical.from_values(["NA", ""] * 25),
        },
        scores={"brightness": np.append(rng.random(49), np.nan), "embedding": rng.random(50)},
        files=np.array([f"é/{row}.jpg" for row in range(50)], dtype=object),
        digests=np.full(50, 2**64 - 1, dtype=np.uint64),
        embeddings=rng.random((50, 4), dtype=np.float32),
    )


@pytest.mark.parametrize("values_a_group", [100, 1 << 23])
def test_a_table_comes_back_whole(table, tmp_path, monkeypatch, values_a_group):
    monkeypatch.setattr("ifef.core.evidence.parquet._VALUES_A_GROUP", values_a_group)
    write_predictions(table, tmp_path / "t.parquet")

    assert to_plain(read_stored_predictions(tmp_path / "t.parquet", remedy="")) == to_plain(table)


def test_pandas_reads_names_and_not_codes(table, tmp_path):
    write_predictions(table, tmp_path / "t.parquet")

    frame = pd.read_parquet(tmp_path / "t.parquet")

    assert frame["label"].tolist() == [table.classes[k] for k in table.y_true]
    assert frame["prediction"].isna().tolist() == [row == 7 for row in range(50)]
    np.testing.assert_array_equal(np.stack(frame["probabilities"]), table.probabilities)
