"""`dpmstat demo`: two real cohorts, from a table to a trial design."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import dpmstat as dpm
from dpmstat.cli import output
from dpmstat.cli.messages import say

_CSF = "tau + p_tau + Ab_42 + MMP10 + GRO_alpha + TRAIL_R3 + Pancreatic_polypeptide + PAI_1"
_PBC = (
    "log(bili) + albumin + log(protime) + platelet + ascites + ordinal(edema, levels=c(0, 0.5, 1))"
)


def demo(out: Annotated[Path, Option(help="The folder to write in.")] = Path("demo")) -> None:
    """Analyse two real cohorts, and write their plots, models and reports."""
    out.mkdir(parents=True, exist_ok=True)
    for path in (*out.glob("csf[.-]*"), *out.glob("pbc[.-]*")):  # an earlier run's, or the user's
        if kind := {".dpm": "model", ".html": "report", ".png": "figure"}.get(path.suffix):
            output.check_outputs([], **{kind: path})
    say("The first run after installing compiles the engine, which takes up to a minute.")
    _alzheimer(out)
    visits = dpm.datasets.load_pbc()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Set aside as wrong")  # Step 2 lists those cells, once.
        model = _timeline(visits, out)
        quick = dpm.TEBM(**model.get_params() | {"n_samples": 0})  # Folds need no intervals.
        _survival(quick, visits, out)
        _trial(quick, visits, out)
    say(f"\nOpen {out / 'csf.html'}, {out / 'pbc.html'} and {out / 'pbc-trial.html'} in a browser.")


def _alzheimer(out: Path) -> None:
    _step("1. Alzheimer's disease: in what order do eight spinal fluid assays turn abnormal?")
    csf = dpm.datasets.load_csf()
    model = dpm.EBM(_CSF, diagnosis="Class", control="Control", case="Impaired").fit(csf)
    _show(model, csf, out / "csf", ["positions", "mixtures", "stages", "trace"])


def _timeline(visits: Any, out: Path) -> Any:
    _step("2. Primary biliary cholangitis (PBC): how many years lie between its events?")
    roles: dict[str, Any] = {"diagnosis": "stage", "control": [1, 2], "case": 4}
    model = dpm.TEBM(_PBC, subject="id", time="years", **roles).fit(visits)
    _show(model, visits, out / "pbc", ["timeline", "stages"])
    print("\nCells set aside as wrong", model.set_aside(visits).to_string(index=False), sep="\n")
    _step("3. One patient's stage at each visit, and risk of advancing within two years")
    patient = visits[visits["id"] == 2]
    staged = patient[["years"]].join(
        model.predict(patient, horizon=2)[["stage", "disease_time", "risk"]]
    )
    print(staged.round(2).to_string(index=False), flush=True)
    output.write_figure(model.plot("subject", visits, subject=2), out / "pbc-patient.png")
    return model


def _survival(model: Any, visits: Any, out: Path) -> None:
    _step("4. Does the stage at the first visit predict death?")
    deaths = dpm.event_times(
        visits.assign(followed=visits["futime"] / 365.25),
        subject="id", time="years", duration="followed", status="status", event=2, competing=1,
    )  # fmt: skip
    curves = dpm.kaplan_meier(dpm.baseline_scores(model, visits), deaths)
    print(curves, dpm.prognosis(model, visits, deaths, horizon=5), sep="\n\n", flush=True)
    output.write_figure(curves.plot(), out / "pbc-survival.png")


def _trial(model: Any, visits: Any, out: Path) -> None:
    _step("5. Would screening with the model shrink a trial that slows the rise of bilirubin?")
    design = dpm.enrich(model, visits, "log(bili) ~ years", 0.3, visits=[0, 0.5, 1, 2, 3])
    print(design.summary(), flush=True)
    output.write_figure(design.plot(), out / "pbc-trial.png")
    design.report(out / "pbc-trial.html")


def _show(model: Any, table: Any, stem: Path, kinds: list[str]) -> None:
    print(model.summary(), flush=True)
    for kind in kinds:
        output.write_figure(model.plot(kind), Path(f"{stem}-{kind}.png"))
    model.save(stem.with_suffix(".dpm"))
    model.report(stem.with_suffix(".html"), table)


def _step(title: str) -> None:
    print(f"\n\n{title}\n", flush=True)
