"""CPU time and peak memory of every public feature, with default settings on one core.

python: each function, on a small and a large cohort. commands: the same through the command line,
start-up included. limits: ten times the usual sizes. Needs Linux, for its account of peak memory.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import dpmstat as dpm
from benchmarks import study
from benchmarks.clock import timed
from dpmstat.models.base import design_of

Features = Iterator[tuple[str, Callable[[], Any]]]
"""Names and calls. Each is run before the next is asked for, so later ones may use its effects."""

MARKERS = {"binary": 5, "ordinal": 1, "zscore": 2, "levels": 2, "missing": 0.15, "offsets": 0.3}
TRIAL = {"effect": 0.3, "visits": [0, 1, 2]}
RESAMPLES = 10


def cohort(n: int, seed: int) -> dpm.simulate.Simulation:
    return dpm.simulate.visits(n, n_visits=6, subtypes=2, **MARKERS, random_state=seed)


def files(data: pd.DataFrame) -> Features:
    for name in ("cohort.csv", "cohort.xlsx", "cohort.parquet"):
        yield f"`write_table`, {Path(name).suffix}", partial(dpm.write_table, data, name)
        yield f"`read_table`, {Path(name).suffix}", partial(dpm.read_table, name)
    long = data.melt(["id", "years"], ["b0", "b1", "b2", "z0", "z1"])
    columns = {"subject": "id", "time": "years", "name": "variable", "value": "value"}
    yield "`to_visits`", partial(dpm.to_visits, long, **columns)
    twice = pd.concat([data, data.assign(b0=data["b0"] + 0.1)], ignore_index=True)
    yield "`average_repeats`", partial(dpm.average_repeats, twice, by=["id", "years"])


def fits(kinds: list[Any], sim: Any, models: dict[Any, Any], **settings: Any) -> Features:
    """Both methods, leaving the joint fits in `models`."""
    for kind in kinds:
        for method in ("classic", "joint"):
            models[kind] = kind(sim.formula, **sim.roles, method=method, n_jobs=1, **settings)
            yield f"`{kind.__name__}.fit`, {method}", partial(models[kind].fit, sim.data)


def uses(model: Any, data: pd.DataFrame) -> Features:
    name = type(model).__name__
    yield f"`{name}.predict`", partial(model.predict, data)
    if name == "TEBM":
        yield "`set_aside`", partial(model.set_aside, data)
    if hasattr(model, "forecast"):
        yield f"`{name}.forecast`", partial(model.forecast, data, [1, 2])
    if len(data) < 2000 or not hasattr(model, "trajectories"):  # a curve's resample is a whole fit
        yield f"`{name}.bootstrap`", partial(model.bootstrap, data, RESAMPLES)


def displays(model: Any, data: pd.DataFrame) -> Features:
    name = type(model).__name__
    yield f"`{name}.summary`", lambda: str(model.summary())
    yield f"`{name}.plot`, to PNG", lambda: model.plot().savefig("plot.png")
    yield f"`{name}.report`, with data", partial(model.report, "report.html", data)
    yield f"`{name}.save`", partial(model.save, "model.dpm")
    yield f"`load`, {name}", partial(dpm.load, "model.dpm")


def outcomes(model: Any, data: pd.DataFrame) -> Features:
    visits = {"subject": "id", "time": "years"}
    find = partial(dpm.conversion_times, data, **visits, diagnosis="dx", to="AD")
    yield "`conversion_times`", find
    ends, aged = find(), data.assign(age=60 + data["id"] % 20 + data["years"])
    score = partial(dpm.baseline_scores, model, data, keep=["outcome"], n_jobs=1)
    yield "`baseline_scores`", score
    scores, last = score(), model.events_["event"].iloc[-1]
    yield "`prognosis`", partial(dpm.prognosis, model, data, ends, horizon=2, n_jobs=1)
    yield "`conversion_age`", partial(dpm.conversion_age, model, aged, ends, age="age", n_jobs=1)
    yield "`time_to_event`", partial(dpm.time_to_event, model, data, ends, events=last, n_jobs=1)
    yield "`cox`", partial(dpm.cox, "~ severity", scores, ends)
    yield "`kaplan_meier`", partial(dpm.kaplan_meier, scores, ends)
    yield "`stage_correlation`", partial(dpm.stage_correlation, scores, "outcome")
    yield "`progressors`", partial(dpm.progressors, "outcome", data, scores, **visits)
    yield "`consistency`", partial(dpm.consistency, model, data)
    halves = data.assign(half=data["id"] % 2)
    yield "`compare_groups`", partial(dpm.compare_groups, model, halves, "half")


def trials(model: Any, data: pd.DataFrame) -> Features:
    fit = partial(dpm.fit_pilot, "outcome ~ years", data, subject="id")
    yield "`fit_pilot`", fit
    yield '`fit_pilot(engine="fast")`', partial(fit, engine="fast")
    pilot, trial = fit(engine="fast"), TRIAL | {"dropout": 0.1}
    for analysis in ("slope", "ancova", "mmrm"):
        yield f"`power`, {analysis}", partial(dpm.power, pilot, n=800, analysis=analysis, **trial)
    events = dpm.EventPilot(probability=0.3, by=2)
    yield "`power`, log-rank", partial(dpm.power, events, n=800, **trial)
    yield "`sample_size`", partial(dpm.sample_size, pilot, **trial)
    yield "`assurance`", partial(dpm.assurance, pilot, n=800, **trial)
    yield "`design_trial`, to report", lambda: dpm.design_trial(pilot, **trial).report("trial.html")
    yield "`enrich`", partial(dpm.enrich, model, data, "outcome ~ years", **TRIAL, n_jobs=1)


def functions(n: int, seed: int) -> Features:
    sim, models = cohort(n, seed), {}
    curves = dpm.simulate.sigmoids(n, markers=4, n_visits=4, hide_onset=True, random_state=seed)
    yield from files(sim.data)
    yield "preparation", partial(design_of, dpm.TEBM(sim.formula, **sim.roles), sim.data)
    yield from fits([dpm.EBM, dpm.SuStaIn, dpm.TEBM], sim, models)
    yield from fits([dpm.GPPM, dpm.DPMoSt], curves, models)
    for kind, model in models.items():
        yield from uses(model, curves.data if kind in (dpm.GPPM, dpm.DPMoSt) else sim.data)
    yield "`choose_subtypes`", partial(dpm.choose_subtypes, models[dpm.SuStaIn], sim.data, 3, 3)
    yield "`validate`", partial(dpm.validate, models[dpm.TEBM], sim.data)
    yield from displays(models[dpm.TEBM], sim.data)
    yield from displays(models[dpm.DPMoSt], curves.data)
    yield from outcomes(models[dpm.EBM], sim.data)
    yield from trials(models[dpm.EBM], sim.data)


def shell(n: int, seed: int) -> Features:
    sim = cohort(n, seed)
    dpm.write_table(sim.data, "c.csv")
    roles = " ".join(f"--{role} {value}" for role, value in sim.roles.items())
    model = f"c.csv --formula '{sim.formula}' {roles} --n-jobs 1"
    trial = "--formula 'outcome ~ years' --effect 0.3 --visits 0,1,2"
    yield "`import dpmstat`", partial(_run, "-c", "import dpmstat")
    for name, rest in {
        "--help": "",
        "fit ebm": f"{model} --out m.dpm",
        "fit sustain": f"{model} --out s.dpm",
        "fit tebm": f"{model} --out t.dpm",
        "forecast": "t.dpm c.csv --horizon 2",
        "summary": "m.dpm",
        "predict": "m.dpm c.csv",
        "set-aside": "m.dpm c.csv",
        "plot": "m.dpm positions --out plot.png",
        "report": "m.dpm --data c.csv --out report.html",
        "choose-subtypes": f"{model} --max-subtypes 2 --folds 3",
        "validate": "m.dpm c.csv --n-jobs 1",
        "consistency": "m.dpm c.csv",
        "prognosis": "c.csv --model m.dpm --event AD --horizon 2 --n-jobs 1",
        "power": f"c.csv --subject id {trial}",
        "enrich": f"m.dpm c.csv {trial} --n-jobs 1",
    }.items():
        yield f"`dpmstat {name}`", partial(_run, "-m", "dpmstat", *shlex.split(f"{name} {rest}"))


def extremes(seed: int) -> Features:
    long, models = cohort(20_000, seed), {}
    for kind in (dpm.EBM, dpm.SuStaIn, dpm.TEBM):
        models[kind] = kind(long.formula, **long.roles, n_jobs=1)
        name = f"`{kind.__name__}.fit`: 20,000 subjects, 120,000 visits"
        yield name, partial(models[kind].fit, long.data)
    wide = dpm.simulate.cohort(1000, binary=200, random_state=seed)
    model = dpm.EBM(wide.formula, **wide.roles, n_jobs=1)
    yield "`EBM.fit`: 1,000 subjects, 200 markers", partial(model.fit, wide.data)
    sim = cohort(500, seed)
    model = dpm.SuStaIn(sim.formula, **sim.roles, n_samples=1_000_000, n_jobs=1)
    yield "`SuStaIn.fit`: 500 subjects, 1,000,000 samples", partial(model.fit, sim.data)
    copies = (long.data.assign(id=long.data["id"] + 20_000 * k) for k in range(9))
    rows = pd.concat(copies, ignore_index=True).head(1_000_000)
    for kind, model in models.items():
        yield f"`{kind.__name__}.predict`: 1,000,000 rows", partial(model.predict, rows)


def _run(*words: str) -> Any:
    """The resources used by another Python process."""
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen([sys.executable, *words], stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            log.seek(0)
            raise RuntimeError(log.read())
    return usage


def _cost(call: Callable[[], Any]) -> tuple[float, int]:
    """CPU seconds, and the peak megabytes of the whole process that did the work."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    result, cost = timed(call)
    if hasattr(result, "ru_maxrss"):
        return result.ru_utime + result.ru_stime, result.ru_maxrss // 1024
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return cost.cpu, int(peak[0]) // 1024


def measure(features: Features) -> pd.DataFrame:
    costs = {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, call in features:
            costs[name] = _cost(call)
            print(f"{costs[name][0]:7.2f} s {costs[name][1]:5} MB  {name}", file=sys.stderr)
    return pd.DataFrame.from_dict(costs, "index", columns=["CPU s", "MB"]).rename_axis("feature")


def by_size(features: Callable[[int, int], Features], options: study.Options) -> pd.DataFrame:
    tables = [measure(features(n, options.seed)).add_prefix(f"{n}: ") for n in options.sizes]
    return pd.concat(tables, axis=1).reset_index()


def warm_up() -> None:
    """Load the kernels and the libraries that features import on first use."""
    sim = cohort(60, 0)
    quick = {"n_starts": 1, "n_jobs": 1}
    for method in study.METHODS:
        model = dpm.TEBM(sim.formula, **sim.roles, method=method, n_samples=100, **quick)
        model.fit(sim.data).predict(sim.data)
    model.plot().canvas.draw()
    dpm.SuStaIn(sim.formula, **sim.roles, n_samples=100, **quick).fit(sim.data).predict(sim.data)
    dpm.DPMoSt("b0 + b1", **sim.roles, **quick).fit(sim.data).predict(sim.data)
    dpm.fit_pilot("outcome ~ years", sim.data, subject="id")


def commands(options: study.Options) -> None:
    study.show(by_size(shell, options), "Command line")


def python(options: study.Options) -> None:
    warm_up()
    study.show(by_size(functions, options), "Python")


def limits(options: study.Options) -> None:
    warm_up()
    study.show(measure(extremes(options.seed)).reset_index(), "Ten times the usual size")


PARTS = {part.__name__: part for part in (python, limits, commands)}

if __name__ == "__main__":
    parser = study.parser(__doc__, seed=41, parts=PARTS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[200, 1500], help="in subjects")
    study.run_parts(parser, PARTS)
