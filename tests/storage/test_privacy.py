"""An unusual person, planted in a cohort, cannot be read from a file, a summary or a report."""

import io
import re
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import dpmstat as dpm
from dpmstat.data.limits import LEAST_CELL
from dpmstat.display import plots, report, staging
from dpmstat.display.events import PLOTS
from dpmstat.models.bootstrap import successes
from dpmstat.resampling.runner import Failure
from dpmstat.results.base import Resampled
from dpmstat.results.events import EventFit
from dpmstat.serialise import codec
from dpmstat.storage import archive
from tests.storage.make_fixtures import FOLDER

ROLES = {"subject": "id", "time": "years", "diagnosis": "dx", "control": "CN", "case": "AD"}
QUICK = {"n_starts": 2, "n_jobs": 1, **ROLES}
EVENTS = [
    "kde(b0) + gmm(b1) + zscore(z0) + ordinal(grade) + ordinal(sign)",
    "b2 ~ site + ns(age, 2)",
]
CURVES = ["b0 + z0", "b2 ~ site"]
SECRET = "4471902"


def cohort():
    sim = dpm.simulate.visits(150, binary=3, ordinal=1, zscore=1, controls=0.35, random_state=0)
    rng, data = np.random.default_rng(0), sim.data
    subject = pd.factorize(data["id"])[0]
    return data.assign(
        id=data["id"].astype(str),
        grade=data["o0"].astype(float),
        sign="clear",
        site=np.array(["north", "south"])[subject % 2],
        age=rng.normal(70, 5, 150)[subject],
    )


def with_person(size=1.0, n=1, dx=f"see note {SECRET}", **changes):
    """Eight visits, enough to fill any cell that counts visits. `size` is how unusual they are."""
    visits = pd.DataFrame({"years": size * (40 + np.arange(8.0)), "dx": dx})
    values = dict.fromkeys(["b0", "b1", "b2", "z0"], size * (37.25 + np.arange(8) / 8))
    labels = {"site": f"ward {SECRET}", "sign": "clear", "grade": 23 * size}
    person = visits.assign(**values | labels | {"age": 120.0 * size} | changes)
    people = [person.assign(id=f"patient {SECRET}-{k}") for k in range(n)]
    return pd.concat([cohort(), *people], ignore_index=True)


def estimator(name, method):
    if name in ("GPPM", "DPMoSt"):
        return getattr(dpm, name)(CURVES, method=method, **QUICK | {"n_starts": 1})
    return getattr(dpm, name)(EVENTS, method=method, n_samples=0, **QUICK)


def stored(model, folder):
    """The JSON of the model's file, and its arrays."""
    model.save(folder / "model.dpm")
    with zipfile.ZipFile(folder / "model.dpm") as file:
        arrays = [np.load(io.BytesIO(file.read(n))) for n in file.namelist() if n.endswith("npy")]
        return file.read("model.json").decode(), arrays


def is_coarse(counts):
    counts = np.asarray(counts)
    return ((counts == 0) | (counts >= LEAST_CELL)).all()


@pytest.mark.parametrize("method", ["joint", "classic"])
@pytest.mark.parametrize("name", ["EBM", "SuStaIn", "TEBM", "GPPM", "DPMoSt"])
def test_a_planted_person_is_in_no_file_summary_or_report(name, method, tmp_path, monkeypatch):
    # Classic GPPM finds no progression if a person is that far out in every marker.
    data = with_person(b0=1.5, z0=1.5) if (name, method) == ("GPPM", "classic") else with_person()
    data.loc[data.index[-1], "sign"] = f"rash {SECRET}"
    model = estimator(name, method).fit(data)
    document, arrays = stored(model, tmp_path)
    texts = []

    def words_of(picture):
        from matplotlib.text import Text

        texts.extend(text.get_text() for text in picture.figure.findobj(Text))
        return ""

    monkeypatch.setattr(report.Picture, "source", property(words_of))
    model.report(tmp_path / "report.html", data)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert texts
    for text in (document, str(model.summary()), page, *texts):
        assert not re.search(f'see note|ward |rash |patient {SECRET}|"23"', text)
    own = data.tail(8)[["b2", "age", "years"]].to_numpy().ravel()
    numbers = np.array(re.findall(r"\d+\.\d+", document), float)
    for values in (numbers, *(array for array in arrays if array.dtype.kind == "f")):
        assert not np.isclose(values.ravel()[:, None], own[own % 1 > 0], rtol=1e-6).any()
    fit = dpm.load(tmp_path / "model.dpm").result_
    assert all(v.state[-1] < 95 for v in fit.design.covariates[0].variables if v.state)
    for each in (fit, *fit.submodels):
        if name in ("GPPM", "DPMoSt"):
            worst = each.scales.centre + each.scales.unit * each.scales.worst
            assert (worst < 10).all()
        else:
            assert is_coarse(each.stage_counts) and each.design.markers[2].max < 15
            assert all(is_coarse(h.counts) and h.edges[-1] < 15 for h in each.histograms)
    assert model.predict(data).tail(8).iloc[:, 0].notna().all()


@pytest.mark.parametrize("n", [1, LEAST_CELL - 1])
@pytest.mark.parametrize("method", ["joint", "classic"])
@pytest.mark.parametrize("name", ["EBM", "TEBM"])
def test_how_extreme_a_handful_are_changes_no_histogram_or_density(name, method, n):
    model = getattr(dpm, name)(
        "kde(accept(b0)) + ordinal(accept(grade))", method=method, n_samples=0, **QUICK
    )
    years = 40 + np.arange(8.0)
    mild, wild = (model.fit(with_person(size, n, "AD", years=years)).result_ for size in (1, 3))
    for one, other in zip(mild.histograms, wild.histograms, strict=True):
        assert_array_equal(one.edges, other.edges)
        assert_array_equal(one.counts, other.counts)
    assert mild.design.markers == wild.design.markers
    one, other = mild.marker_models[0], wild.marker_models[0]
    if method == "classic":
        assert one.grid == other.grid
        assert_allclose(one.log_pooled, other.log_pooled, atol=0.02)
    else:
        assert_equal(codec.encode((one, mild.noise)), codec.encode((other, wild.noise)))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "others",
    [
        pytest.param(np.r_[np.zeros(60), np.linspace(4, 9, 60)], id="next to a floor"),
        pytest.param(np.r_[np.linspace(-4, 1, 50), np.linspace(4, 9, 50)], id="at the median"),
        pytest.param(
            np.r_[np.linspace(-9, -1, 20), np.zeros(50), np.linspace(4, 9, 50)], id="mode"
        ),
    ],
)
def test_no_knot_or_reach_gives_a_lone_value_away(others, sign):
    """Two people trade a little of their values, which leaves the mean and SD almost as they were.
    A knot halfway to the lone one would move by half as much as they do."""
    model, warps = dpm.EBM('marker(accept(x), worse="higher")', n_samples=0, n_starts=1), []
    for shift in (0, 0.002):
        x = np.r_[others, 2.6 + shift]
        x[np.abs(others - 4.5).argmin()] -= shift
        warps.append(model.fit(pd.DataFrame({"x": sign * x})).result_.marker_models[0].warp)
    assert_allclose(*(np.r_[warp.knots, warp.reach] for warp in warps), atol=1e-4)


@pytest.mark.parametrize("method", ["joint", "classic"])
def test_a_fit_without_the_person_differs_only_where_others_are(method):
    model = dpm.EBM("kde(b0)", method=method, n_samples=0, **QUICK)
    absent, present = (model.fit(data).result_ for data in (cohort(), with_person(dx="AD")))
    before, after = absent.histograms[0], present.histograms[0]
    assert after.edges[-1] <= cohort()["b0"].max() + np.diff(after.edges)[0]
    assert after.counts.sum() == before.counts.sum() + 1 and is_coarse(after.counts)
    beyond = np.linspace(cohort()["b0"].max() + 2, 60, 200)
    fall = -np.diff(present.marker_models[0].log_likelihood(beyond)[1])
    assert (fall >= 0).all() and (fall[beyond[1:] > 15] > 0).all()  # no bump


@pytest.mark.parametrize("method", ["joint", "classic"])
def test_no_gaussian_sits_on_one_person(method):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": [*rng.normal(size=99), 11.0], "dx": ["CN"] * 50 + ["AD"] * 50})
    roles = {"diagnosis": "dx", "control": "CN", "case": "AD"}
    model = dpm.EBM('gmm(accept(x), worse="higher")', method=method, n_samples=0, **roles)
    values = np.linspace(-20, 20, 401)
    abnormal = model.fit(data).result_.marker_models[0].log_likelihood(values)[1]
    assert np.average(values, weights=np.exp(abnormal)) < 3


def coefficients(data, right):
    model = dpm.EBM(f"b2 ~ {right}", n_samples=0, **QUICK).fit(data)
    design = model.result_.design
    return dict(zip(design.covariates[0].names, design.readings[0].coefficients, strict=True))


@pytest.mark.parametrize("right", ["site + carrier", "site * sex"])
def test_no_coefficient_is_a_lone_controls_value(right):
    """The person is the only carrier, and the only woman of the south."""
    found = []
    for value in (5.0, 9.0):
        data = with_person(dx="CN", site="south", b2=value)
        person = data["id"].str.contains(SECRET)
        woman = person | ((data["site"] == "north") & (data["age"] > 70))
        data = data.assign(carrier=person.astype(int), sex=np.where(woman, "F", "M"))
        found.append(coefficients(data, right))
    assert found[0] == pytest.approx(found[1])


def test_a_site_with_one_control_is_adjusted_from_all_its_subjects():
    data = cohort()
    first = data.drop_duplicates("id")
    control = first["id"][first["dx"] == "CN"].iloc[0]
    east = data["id"].isin([control, *first["id"][first["dx"] != "CN"].iloc[::3]])
    data = data.assign(site=data["site"].mask(east, "_east"), b2=data["b2"] + 10 * east)
    moved = data.assign(b2=data["b2"] + 3 * (data["id"] == control))
    offset, after = (coefficients(d, "site")["site[north]"] for d in (data, moved))
    assert offset == pytest.approx(-10, abs=1)
    assert abs(after - offset) < 3 / LEAST_CELL


def referral_centre(offset):
    """Site C has four controls, and patients who are far sicker than those elsewhere."""
    rng, each = np.random.default_rng(0), np.arange(300)
    site = np.where((each < 4) | (each >= 260), "C", np.array(["A", "B"])[each % 2])
    illness = np.where(each < 120, 0, np.where(site == "C", 5, rng.uniform(0, 2, 300)))
    values = rng.normal(illness + offset * (site == "C"))
    dx = np.where(each < 120, "CN", "AD")
    return pd.DataFrame({"id": each, "years": 0, "dx": dx, "site": site, "b2": values})


def test_sicker_patients_do_not_pass_for_their_sites_effect():
    assert coefficients(referral_centre(0), "site")["site[C]"] == 0
    data = referral_centre(4)
    found = coefficients(data, "site")
    assert found["site[C]"] == pytest.approx(4, abs=0.8)
    assert coefficients(data.assign(b2=data["b2"] + 0.1 * (data["id"] == 0)), "site") == found


def test_a_rare_covariate_level_is_average_and_any_new_one_is_refused():
    model = dpm.EBM("b2 ~ site", n_samples=0, **QUICK).fit(with_person())
    design, visit = model.result_.design, cohort().head(1)
    north, south, rare = (
        design.apply(visit.assign(site=x)).values for x in ("north", "south", f"ward {SECRET}")
    )
    assert_allclose(rare, np.mean([north, south], axis=0))
    for table in (cohort().assign(site="west"), visit.assign(site="N")):
        with pytest.raises(dpm.DataError, match="not seen in training"):
            model.predict(table)


def test_merged_levels_let_no_stray_value_in():
    top = cohort()["grade"].max()
    data = with_person(dx="AD", grade=top + 1, sign="rash")
    model = dpm.EBM("b0 + ordinal(grade) + ordinal(sign)", n_samples=0, **QUICK).fit(data)
    visit = data.tail(1).assign(b0=0)
    assert model.predict(visit)["n_markers"].item() == 3
    for stray in ({"grade": top + 3}, {"sign": "claer"}):
        with pytest.raises(dpm.DataError, match="outside its levels"):
            model.predict(visit.assign(**stray))


def test_a_rare_ordinal_level_is_the_nearest_unless_the_formula_lists_it():
    data, top = with_person(grade=7.0), int(cohort()["grade"].max())
    merged, listed = (
        dpm.EBM(f"b0 + {term}", n_samples=0, **QUICK).fit(data).result_.design
        for term in ("ordinal(grade)", "ordinal(grade, levels=0:7)")
    )
    assert merged.markers[1].levels == tuple(map(str, range(top + 1)))
    assert [design.apply(data.tail(1)).values[1][0] for design in (merged, listed)] == [top, 7]
    assert any("count as the nearest" in note for note in merged.notes)


def test_outlying_times_do_not_end_a_curves_axis():
    model = dpm.GPPM("b0 + b1", time_shift=False, **QUICK | {"n_starts": 1})
    fit = model.fit(with_person(b0=2.0, b1=2.0)).result_
    latest = cohort()["years"].max()
    assert max(fit.scales.time_origin + fit.scales.time_unit, *fit.description.times) < 2 * latest


def test_a_reports_tables_have_no_small_cell():
    data = with_person(n=2)
    model = dpm.TEBM("b0 + b1 + z0", n_subtypes=2, n_samples=0, **QUICK).fit(data)
    inputs = model._inputs("report", data)
    for kind in ("stages", "subtypes", "risk", "occupancy"):
        exact = plots.table(model.result_, kind, **inputs)
        assert is_coarse(PLOTS[kind].pooled(exact)["subjects"])
        assert kind == "occupancy" or not is_coarse(exact["subjects"])
    few = model.plot_data("missingness", data.tail(16))
    assert PLOTS["missingness"].pooled(few)["missing"].isna().all()
    table = staging.section(model.result_, inputs["cohort"], inputs["predictions"]).table
    assert list(table["diagnosis"]) == ["CN", "MCI", "AD"]
    assert is_coarse(table.filter(regex="subjects|subtype"))


def test_a_report_on_three_subjects_shows_none_of_them(fitted, tmp_path):
    three = fitted.data[fitted.data["id"].isin(fitted.data["id"].unique()[:3])]
    for name in ("tebm", "gppm"):
        model = fitted.model(name)
        model.report(tmp_path / "report.html", three)
        kinds = {
            kind for kind, *_ in plots.telling(model.result_, **model._inputs("report", three))
        }
        assert not kinds & {"stages", "subtypes", "risk", "occupancy", "missingness"}


def test_a_failed_resample_is_kept_by_its_kind_alone(fitted):
    errors = [f"Subject {SECRET} is 7 in row 3", "Too few controls for marker 'b1': 2 have it"]
    resamples = [{}, {}, *(Failure(0, error) for error in errors)]
    failures = successes(fitted.model("ebm").result_, resamples)[1].failures
    assert failures == ("an error in fitting", "too few controls (marker 'b1')")


def test_a_file_of_format_1_is_pooled_as_it_opens(tmp_path):
    document, arrays = archive.read(FOLDER / "format-1" / "sustain.dpm")
    old = codec.decode(document["fit"], EventFit, arrays)
    assert not is_coarse(old.stage_counts) and not is_coarse(old.histograms[0].counts)
    old = replace(
        old,
        design=replace(old.design, notes=(f"Rare labels in 'dx' count as neither: '{SECRET}'",)),
        resampled=Resampled(n_resamples=9, failures=(f"Subject {SECRET} has two rows",)),
    )
    tree, arrays = codec.encode(old)
    archive.write(tmp_path / "old.dpm", document | {"fit": tree}, arrays)
    model = dpm.load(tmp_path / "old.dpm")
    for fit in (model.result_, *model.result_.submodels):
        assert is_coarse(fit.stage_counts) and all(is_coarse(h.counts) for h in fit.histograms)
    assert SECRET not in str(model.summary()) + stored(model, tmp_path)[0]


@pytest.mark.parametrize("method", ["joint", "classic"])
@pytest.mark.parametrize("n", [3, 6, 12])
def test_a_small_cohort_is_fitted_saved_and_reported(n, method, tmp_path):
    rng, ill = np.random.default_rng(0), np.repeat([0, 1], n)
    data = pd.DataFrame({name: rng.normal(5 * ill) for name in "xy"})
    data = data.assign(dx=np.where(ill, "AD", "CN"), grade=ill * np.resize([1, 2, 2], 2 * n))
    roles = {"diagnosis": "dx", "control": "CN", "case": "AD"}
    model = dpm.EBM("x + kde(y) + ordinal(grade)", method=method, n_samples=0, **roles).fit(data)
    model.save(tmp_path / "model.dpm")
    dpm.load(tmp_path / "model.dpm").report(tmp_path / "report.html")
    stage = model.predict(data)["stage"]
    assert stage[ill == 1].min() > stage[ill == 0].max()
