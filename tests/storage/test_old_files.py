"""A model saved by any release opens, and predicts what it did then."""

import json
import zipfile

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.special import softmax

import dpmstat as dpm
from dpmstat.storage import archive
from tests.storage import make_fixtures


def assert_unchanged(path):
    model, expected = dpm.load(path), pd.read_csv(path.with_suffix(".csv"))
    found = model.predict(pd.read_csv(path.with_name("visits.csv")))[expected.columns]
    assert_allclose(found.astype(float), expected, rtol=1e-6, atol=1e-9, err_msg=str(path))
    assert "Log-likelihood" in str(model.summary())


def test_files_of_this_and_every_earlier_format_predict_as_they_did(tmp_path):
    make_fixtures.write(tmp_path / "today")
    paths = [*tmp_path.glob("*/*.dpm"), *make_fixtures.FOLDER.glob("*/*.dpm")]
    assert len(paths) >= 5
    for path in paths:
        assert_unchanged(path)


def test_the_influence_of_format_1_discounts_predictions_and_not_scores(tmp_path, monkeypatch):
    source = make_fixtures.FOLDER / "format-1" / "ebm.dpm"
    with zipfile.ZipFile(source) as container:
        document, (_, arrays) = json.loads(container.read("model.json")), archive.read(source)
    is_zscore = dpm.load(source).markers_["kind"] == "zscore"
    name = document["fit"]["influence"]["$array"]
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT", 1)
        for influence in (0, 0.5, 1):
            changed = arrays | {name: np.where(is_zscore, 1.0, influence)}
            archive.write(tmp_path / f"{influence}.dpm", document, changed)
    dpm.load(tmp_path / "0.5.dpm").save(tmp_path / "again.dpm")
    none, half, whole = (dpm.load(tmp_path / f"{name}.dpm") for name in (0, "again", 1))
    table = pd.read_csv(source.with_name("visits.csv"))
    ends = [np.log(model.predict_proba(table)) for model in (none, whole)]
    assert not np.allclose(*ends, equal_nan=True)
    assert_allclose(half.predict_proba(table), softmax(np.mean(ends, axis=0), axis=1), atol=1e-12)
    assert half.score(table) == whole.score(table)
    assert "influence" not in half.markers_
