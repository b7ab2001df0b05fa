"""The real cohorts of the studies, each with its formula, controls and cases.

The CSF panel and PBC come with the package. The others are read from files: paquid of the R package
lcmm, UCI's chronic kidney disease data, the ADAS-Cog items of the CDISC pilot project, and the IXI
data set's FreeSurfer thicknesses.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import dpmstat as dpm
from dpmstat import datasets

ADAS_TOTAL = [
    "recall",
    "naming",
    "commands",
    "construct",
    "ideational",
    "orient",
    "recog",
    "spoken",
    "compreh",
    "wordfind",
    "instruct",
]
"""The eleven items whose sum is the ADAS-Cog total."""
IXI_REGIONS = [
    "superiorfrontal",
    "precentral",
    "parsopercularis",
    "supramarginal",
    "inferiorparietal",
    "precuneus",
    "superiortemporal",
    "middletemporal",
    "fusiform",
    "insula",
    "lingual",
    "posteriorcingulate",
]
LABELS = {"diagnosis": "dx", "control": "control", "case": "case"}
VISITS = {"subject": "id", "time": "years", **LABELS}


@dataclass(frozen=True)
class Real:
    """`visits` has `id` and `dx`; with follow-up `years`, and any outcome in `event` and
    `event_years`."""

    formula: str
    visits: pd.DataFrame
    single: pd.DataFrame  # one row a subject, for the cross-sectional model


def csf() -> Real:
    panel = datasets.load_csf()
    markers = "tau Ab_42 MMP10 p_tau GRO_alpha TRAIL_R3 Pancreatic_polypeptide PAI_1"
    dx = np.where(panel["Class"] == "Control", "control", "case")
    data = panel[markers.split()].assign(id=panel.index, dx=dx)
    return Real(" + ".join(markers.split()), data, data)


def pbc() -> Real:
    """Histologic stage 1 or 2 at entry is the reference, and stage 4 a case."""
    data = datasets.load_pbc()
    labels = {1: "control", 2: "control", 3: "other", 4: "case"}
    dx = data.groupby("id")["stage"].transform("first").map(labels)
    data = data.assign(dx=dx, event=data["status"] == 2, event_years=data["futime"] / 365.25)
    formula = (
        "log(bili) + albumin + log(protime) + platelet + log(ast) + hepato + spiders + ascites"
    )
    return Real(formula, data, data.drop_duplicates("id"))


def paquid(path: str | Path) -> Real:
    """The never demented are controls, at their first visit; cases count from their diagnosis."""
    data = pd.read_csv(path).rename(columns={"ID": "id"})
    entry, event = data.groupby("id")["age"].transform("min"), data["dem"] == 1
    dx = np.select([~event, data["age"] >= data["agedem"]], ["control", "case"], "other")
    data = data.assign(dx=dx, years=data["age"] - entry, event=event)
    data["event_years"] = data["agedem"] - entry
    single = data[data["dx"] != "other"].drop_duplicates("id")
    return Real("MMSE + BVRT + IST + CESD + ordinal(HIER)", data, single)


def kidney(path: str | Path) -> Real:
    """Levels are spelled out, so that every part of the cohort has the same events."""
    data = dpm.read_table(path)
    data["dx"] = np.where(data["classification"] == "ckd", "case", "control")
    formula = (
        "log(sc) + log(bu) + hemo + pcv + rc + sod + pot + bgr"
        " + ordinal(sg, levels=c(1.025, 1.02, 1.015, 1.01, 1.005))"
        " + ordinal(pmin(al, 4), levels=0:4) + htn + dm + pe + ane + appet"
    )
    return Real(formula, data, data)


def adas(path: str | Path) -> Real:
    """Mild disease at entry, by the MMSE, is the reference, and moderate disease a case."""
    data = pd.read_csv(path).rename(columns={"USUBJID": "id"})
    data["dx"] = data["sev"].map({"mild": "control", "mid": "other", "moderate": "case"})
    formula = " + ".join([*ADAS_TOTAL, "delayed", "search", "maze"])
    return Real(formula, data, data.drop_duplicates("id"))


def ixi(path: str | Path, every_region: bool = False, term: str = "{}") -> Real:
    """Ageing: the under 40s are controls, and the over 60s cases. Twelve regions of the left
    hemisphere, or all 68, each put into `term`."""
    data = pd.read_csv(path).rename(columns={"participant_id": "id"}).query("age < 40 or age > 60")
    data = data.assign(dx=np.where(data["age"] < 40, "control", "case"))
    twelve = [f"lh_{region}_thickness" for region in IXI_REGIONS]
    regions = data.filter(like="_thickness").columns if every_region else twelve
    return Real(" + ".join(map(term.format, regions)), data, data)
