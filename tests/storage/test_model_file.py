import io
import json
import os
import pickle
import subprocess
import sys
import tracemalloc
import zipfile
from hashlib import sha256

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import dpmstat as dpm
from dpmstat.storage import archive

MODELS = ["ebm", "sustain", "tebm", "gppm", "dpmost"]


@pytest.fixture(scope="module")
def saved(fitted, tmp_path_factory):
    """The path of a model's file."""
    folder = tmp_path_factory.mktemp("models")

    def path(name="tebm"):
        if not (folder / name).exists():
            fitted.model(name).save(folder / name)
        return folder / name

    return path


def members(path):
    with zipfile.ZipFile(path) as container:
        return {name: container.read(name) for name in container.namelist()}


def rewrite(path, changes, seal=True):
    """A copy with other members and, if `seal`, checksums to match."""
    parts, copy = members(path) | changes, path.with_name("copy.dpm")
    if seal:
        manifest = json.loads(parts.pop("manifest.json"))
        manifest["sha256"] = {name: sha256(part).hexdigest() for name, part in parts.items()}
        parts["manifest.json"] = json.dumps(manifest)
    with zipfile.ZipFile(copy, "w") as container:
        for name, part in parts.items():
            container.writestr(name, part)
    return copy


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_is_the_saved_one(name, fitted, saved, tmp_path):
    model, loaded = fitted.model(name), dpm.load(saved(name))
    assert_frame_equal(loaded.predict(fitted.data), model.predict(fitted.data), check_exact=True)
    assert str(loaded.summary()) == str(model.summary())
    assert loaded.get_params() == model.get_params()
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved(name).read_bytes()


@pytest.mark.parametrize("name", ["sustain", "tebm", "gppm"])
def test_the_file_holds_no_identifier_and_no_measurement(name, fitted, tmp_path):
    data = fitted.data.assign(id="patient-" + fitted.data["id"].astype(str))
    model = fitted.model(name)
    type(model)(**model.get_params()).fit(data).save(tmp_path / "m")
    content = b"".join(members(tmp_path / "m").values())
    values = data[["b0", "b1", "z0"]].to_numpy().ravel()
    assert b"patient-" not in content
    assert [v for v in values if v.tobytes() in content or str(v).encode() in content] == []


@pytest.mark.parametrize("kept", [0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(kept, saved, tmp_path):
    content = saved().read_bytes()
    (tmp_path / "cut").write_bytes(content[: int(kept * len(content))])
    with pytest.raises(dpm.DataError, match="cut short"):
        dpm.load(tmp_path / "cut")


def test_an_edited_file_is_refused(saved):
    edited = members(saved())["model.json"].replace(b'"sign":1', b'"sign":-1')
    with pytest.raises(dpm.DataError, match=r"model\.json does not match its checksum"):
        dpm.load(rewrite(saved(), {"model.json": edited}, seal=False))


@pytest.mark.parametrize(
    "change", [{"model": "EBM"}, {"model": "TEBM"}, {"settings": {"$dict": []}}]
)
def test_a_fit_under_another_models_name_is_refused(change, saved):
    document = json.loads(members(saved("gppm"))["model.json"])
    document["fit"] |= {"settings": {"$dict": [["formula", "b0"]]}} | change
    with pytest.raises(dpm.DataError, match="altered"):
        dpm.load(rewrite(saved("gppm"), {"model.json": json.dumps(document).encode()}))


def test_a_newer_file_asks_for_an_upgrade(saved):
    manifest = json.dumps({"format": archive.FORMAT + 1, "dpmstat": "9.1"})
    with pytest.raises(dpm.DataError, match=r"newer dpmstat \(9\.1.*Upgrade"):
        dpm.load(rewrite(saved(), {"manifest.json": manifest}, seal=False))


@pytest.mark.parametrize("content", [b"", b"id,tau\n1,2\n", pickle.dumps({})])
def test_another_kind_of_file_is_named_as_such(content, tmp_path):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(dpm.DataError, match="not a dpmstat model file"):
        dpm.load(tmp_path / "other")


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_pickled_array_is_not_unpickled(saved, tmp_path):
    pickled = npy(np.array([MakesFolder(tmp_path / "ran")]))
    with pytest.raises(dpm.DataError, match="plain numbers"):
        dpm.load(rewrite(saved(), {"arrays/0.npy": pickled}))
    assert not (tmp_path / "ran").exists()


def test_a_stored_formula_is_not_evaluated(fitted, saved, tmp_path):
    document = json.loads(members(saved())["model.json"])
    code = f"__import__('os').mkdir({str(tmp_path / 'ran')!r})"
    document["fit"]["design"]["readings"][0]["inputs"] = [code]
    with pytest.raises((dpm.DataError, dpm.FormulaError)):
        dpm.load(rewrite(saved(), {"model.json": json.dumps(document).encode()})).predict(
            fitted.data
        )
    assert not (tmp_path / "ran").exists()


def test_sizes_are_refused_before_memory_is_taken(saved, tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
    np.lib.format.write_array_header_1_0(header, claim)
    boastful = rewrite(saved(), {"arrays/0.npy": header.getvalue()})
    with zipfile.ZipFile(tmp_path / "large", "w", zipfile.ZIP_DEFLATED) as container:
        container.writestr("manifest.json", b" " * (archive.MAX_JSON_BYTES + 1))
    tracemalloc.start()
    for path, message in ((boastful, "size that it states"), (tmp_path / "large", "limits")):
        with pytest.raises(dpm.DataError, match=message):
            dpm.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


@pytest.mark.parametrize(
    ("name", "field", "change"),
    [
        ("tebm", ["timeline", "sojourn"], lambda a: a[:, :-1]),
        ("tebm", ["timeline", "sojourn"], lambda a: -a),
        ("tebm", ["noise", "drift"], lambda a: a[:-1]),
        ("tebm", ["noise", "drift"], lambda a: a * np.nan),
        ("tebm", ["weights"], lambda a: a[0]),
        ("tebm", ["position"], lambda a: a + 100),
        ("sustain", ["draws", "weights"], lambda a: a[:, :1]),
        ("gppm", ["parameters", "log_sds"], lambda a: a[:1]),
        ("dpmost", ["mixture", "coefficients"], lambda a: a[..., :2]),
    ],
)
def test_arrays_that_would_send_a_kernel_out_of_bounds_are_refused(name, field, change, saved):
    parts = members(saved(name))
    node = json.loads(parts["model.json"])["fit"]
    for key in [*field, "$array"]:
        node = node[key]
    with pytest.raises(dpm.DataError, match=field[-1]):
        dpm.load(rewrite(saved(name), {node: npy(change(np.load(io.BytesIO(parts[node]))))}))


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(), st.integers(0, 255)), min_size=1, max_size=4))
def test_fuzz_changed_bytes_are_refused_or_harmless(saved, changes):
    original, copy = saved("ebm"), saved("ebm").with_name("fuzzed.dpm")
    content = bytearray(original.read_bytes())
    for place, byte in changes:
        content[place % len(content)] = byte
    copy.write_bytes(content)
    try:
        dpm.load(copy).save(copy)
    except dpm.DataError:
        return
    assert copy.read_bytes() == original.read_bytes()


TAGS = st.sampled_from(["$type", "$array", "$dict", "$float"])
WORDS = st.sampled_from(
    ["Fit", "EventFit", "Marker", "arrays/0.npy", "nan", "GPPM", "curves", "base"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TAGS, inner, max_size=2),
    max_leaves=6,
)


def places(node):
    """Every (container, key) in a JSON document."""
    keys = range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


@settings(max_examples=200)
@given(st.sampled_from(["ebm", "gppm"]), st.integers(0, 10**6), JSON)
def test_fuzz_resealed_documents_load_or_raise_a_data_error(saved, name, place, value):
    document = json.loads(members(saved(name))["model.json"])
    every = list(places(document))
    node, key = every[place % len(every)]
    node[key] = value
    try:
        model = dpm.load(rewrite(saved(name), {"model.json": json.dumps(document).encode()}))
    except dpm.DataError:
        return
    assert type(model).__name__.lower() == name


@settings(max_examples=150)
@given(st.integers(0, 127), st.binary(min_size=1, max_size=6))
def test_fuzz_array_headers_load_or_raise_a_data_error(saved, place, noise):
    array = members(saved("ebm"))["arrays/0.npy"]
    changed = array[:place] + noise + array[place + len(noise) :]
    try:
        model = dpm.load(rewrite(saved("ebm"), {"arrays/0.npy": changed}))
    except dpm.DataError:
        return
    assert len(model.events_)


SAVE_UNDER_A_QUOTA = """
import resource, sys, dpmstat
model = dpmstat.load(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
model.save(sys.argv[2])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_running_out_of_room_leaves_the_old_file_and_no_draft(saved, tmp_path):
    (tmp_path / "model.dpm").write_bytes(old := saved("gppm").read_bytes())
    command = [sys.executable, "-c", SAVE_UNDER_A_QUOTA, saved(), tmp_path / "model.dpm"]
    error = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()[-1]
    assert error.startswith("OSError") and "model.dpm" in error
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model.dpm": old}


def test_ctrl_c_leaves_the_old_file_and_no_draft(fitted, saved, tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    (tmp_path / "model.dpm").write_bytes(old := saved("gppm").read_bytes())
    model = fitted.model("ebm")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.save(tmp_path / "model.dpm")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model.dpm": old}


def test_saving_over_a_private_file_through_a_link_keeps_both(fitted, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    fitted.model("ebm").save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert len(dpm.load(tmp_path / "real").events_)
