"""What each check asks, and what its failure means, in the order in which they are shown."""

from typing import NamedTuple


class CheckWords(NamedTuple):
    question: str
    measure: str
    """What `estimate` and `reference` are."""
    failure: str
    """What it means, and what to do."""


_GAIN = "The held-out log-likelihood of a subject, less that"

CHECKS = {
    "fit": CheckWords(
        "Can the model be fitted?",
        "1 if it can, and 0 if fit refuses the cohort.",
        "The model cannot be fitted to this cohort, so no other check was run.",
    ),
    "halves": CheckWords(
        "Do halves agree as intervals imply?",
        "Kendall's tau between the orders of disjoint halves of the subjects, against the tau that "
        "their own intervals imply.",
        "Two halves of the cohort disagree on the order by more than their intervals allow, so "
        "those are too narrow. Report the intervals of bootstrap(), and only the parts of the "
        "order that they settle.",
    ),
    "likelihood": CheckWords(
        "Do the markers share a course?",
        f"{_GAIN} with no common course: each marker on its own or, where times are known, flat "
        "curves. It must be clearly above 0.",
        "Each marker on a course of its own explains new subjects about as well, or better. If "
        "the markers share no course, the order is noise: check that each row holds one subject's "
        "values, and add subjects or markers that change with the disease. If subjects differ in "
        "their course, which a failed check of more subtypes suggests, the order is only their "
        "average. Either way, do not stage individuals by it without other evidence.",
    ),
    "order": CheckWords(
        "Is an order as good as all at once?",
        f"{_GAIN} of a refit with no order, in which all markers turn abnormal together.",
        "New subjects are explained better if all markers turn abnormal together: the cohort may "
        "be just the well and the ill, with few between. Fit with simultaneous=True, or add "
        "subjects in the middle of the disease.",
    ),
    "more subtypes": CheckWords(
        "Are there enough subtypes?",
        f"{_GAIN} with one more subtype.",
        "One more subtype explains new subjects clearly better, so either this fit blends courses "
        "that differ, or it describes some markers badly. This alone does not show a subtype: run "
        "choose_subtypes() with SuStaIn, TEBM or DPMoSt, which tells the two apart.",
    ),
    "fewer subtypes": CheckWords(
        "Is the last subtype needed?",
        f"{_GAIN} with one subtype fewer. It must be clearly above 0.",
        "One subtype fewer explains new subjects about as well, or better. Do not report these "
        "subtypes: run choose_subtypes(), and fit the number that it gives.",
    ),
    "staging": CheckWords(
        "Is the stage as good as mean z?",
        "The held-out AUC of the stage for cases against controls, from one visit each, against "
        "that of the mean z-score of the markers.",
        "The plain mean of the markers' z-scores tells who is sicker clearly better than the stage "
        "does. Do not offer the stage as the better measure of severity. Markers that go on "
        "worsening after their event may be better described by zscore() or by curves.",
    ),
    "direction": CheckWords(
        "Do subjects move along the course?",
        f"{_GAIN} with the subject's visits in reverse. It must be clearly above 0.",
        "Subjects' visits fit about as well backwards as forwards, so nothing supports the times. "
        "Check the column of times. If it is right, the follow-up is too short: fit EBM or "
        "SuStaIn.",
    ),
    "change": CheckWords(
        "Is the pace right?",
        "The mean worsening of the markers, in SDs by unit of time, that the model implies from "
        "first visits alone, against that observed.",
        "The model implies {change} change than was observed, so its times are likely too {times}. "
        "Do not plan a trial or counsel on its forecasts; fit_pilot() measures the rate itself. "
        "Subjects who differ in pace, or who leave when they worsen, can cause this.",
    ),
    "calibration": CheckWords(
        "Do events come as forecast?",
        "The net share of subjects whose value passes an event's threshold during follow-up: as "
        "forecast from first visits alone, against that observed.",
        "The forecasts of {events} are clearly off. Do not quote their risks or waits. Look for "
        "what else moves these markers, such as treatment, practice or age, and adjust for it.",
    ),
}

METHODS = (
    "The model was validated by refitting it, data preparation included, to two disjoint halves of "
    "the subjects and in {folds}-fold cross-validation by subject. Checks for a clear fault shared "
    "a 5% chance of a false alarm (Bonferroni). Comparisons with a simpler account, and between "
    "numbers of subtypes, asked for a gain of two standard errors in held-out log-likelihood."
)
