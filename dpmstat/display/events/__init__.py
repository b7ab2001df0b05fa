"""How EBM, SuStaIn and TEBM are shown."""

from dpmstat.data.limits import LEAST_CELL
from dpmstat.display import staging
from dpmstat.display.events import course, markers, noise, order, stages
from dpmstat.display.events.prose import findings, methods
from dpmstat.display.events.sections import summarise
from dpmstat.display.family import Plot
from dpmstat.results import follow_up
from dpmstat.results.events import EventFit

__all__ = ["PLOTS", "findings", "methods", "summarise"]

_POOLED = f" Fewer than {LEAST_CELL} subjects are counted with their neighbours."


def _is_timed(fit: EventFit) -> bool:
    return fit.timeline is not None


PLOTS = {
    "timeline": Plot(
        title="Timeline",
        caption="Each dot is the mean time of an event after the first, with its 95% interval; "
        "each bar is the mean wait since the event before. These are averages: one person's waits "
        "vary widely around them. An arrow marks an interval that runs off the axis.",
        table=order.timeline_table,
        draw=order.draw_timeline,
        applies=_is_timed,
    ),
    "positions": Plot(
        title="Order of events",
        caption="The darker a cell, the more probable it is that the marker's event holds that "
        "position. A sharp diagonal means a well-determined order; a smear, that the data cannot "
        "tell those events apart. Simultaneous events share a position. Where a row lists several "
        "events, colours tell them apart.",
        table=order.position_table,
        draw=order.draw_positions,
    ),
    "ties": Plot(
        title="Simultaneous events",
        caption="The probability that each two events happen together. Dark blocks are groups. "
        "Columns are the same events as rows, by name.",
        table=order.tie_table,
        draw=order.draw_ties,
        applies=lambda fit: bool(fit.settings.get("simultaneous")),
    ),
    "trajectories": Plot(
        title="Markers by stage",
        caption="What the model expects of each marker at each stage, higher being worse. Stages "
        "are steps in the order, not equal lengths of time.",
        table=markers.trajectory_table,
        draw=markers.draw_trajectories,
        is_telling=lambda table: table["value"].max() > 1 or table["subtype"].max() > 1,
    ),
    "stages": Plot(
        title="Stages by diagnosis",
        caption="The stage of each subject at the first visit. Controls should "
        "gather in early stages and cases in later ones." + _POOLED,
        table=stages.stage_table,
        draw=stages.draw_stages,
        pooled=staging.pooled_table,
    ),
    "subtypes": Plot(
        title="Subtypes by diagnosis",
        caption="The most probable subtype of each subject at the first visit, with counts. "
        "Subjects at stage 0, or whom all subtypes fit equally, have none." + _POOLED,
        table=stages.subtype_table,
        draw=stages.draw_subtypes,
        pooled=staging.pooled_table,
        applies=lambda fit: len(fit.fractions) > 1,
    ),
    "mixtures": Plot(
        title="Marker distributions",
        caption="Histograms of the training values, after any adjustment, under the fitted "
        "distributions before a marker's first event (normal) and after its last (abnormal). "
        "Controls should follow the normal curve; cases are a mix of both. Where a marker drifts, "
        "its abnormal curve is that at the event, and later values lie beyond it." + _POOLED,
        table=markers.mixture_table,
        draw=markers.draw_mixtures,
        applies=lambda fit: any(fit.histograms),
    ),
    "correlations": Plot(
        title="Correlations within a stage",
        caption="Blue markers are worse than expected together; of a red pair, one is worse when "
        "the other is better. What markers share counts only once towards the order and the stage.",
        table=EventFit.correlation_table,
        draw=noise.draw_correlations,
        is_telling=noise.is_telling,
    ),
    "risk": Plot(
        title="Stage against risk",
        caption="Subjects by stage and by risk of advancing at least one stage, from the first "
        "visit alone. Those at the last stage cannot advance and are left out." + _POOLED,
        table=follow_up.risk_table,
        draw=course.draw_risk,
        pooled=course.pooled_risk,
        is_telling=lambda table: table["subjects"].sum() > 0,
        applies=_is_timed,
    ),
    "subject": Plot(
        title="One subject's history and forecast",
        caption="The stage at each visit, from the visits so far, and its forecast after the last. "
        "Below, the probability that each event has happened.",
        table=course.subject_table,
        draw=course.draw_subject,
        applies=_is_timed,
    ),
    "occupancy": Plot(
        title="Observed and expected stage occupancy",
        caption="The share of visits in each stage, against what the timeline expects from those "
        "subjects' first visits. Dots that leave the band in a run mean that pace differs between "
        "subjects or over time, or that who returns depends on how they fared: try subtypes, and "
        "treat long forecasts with care.",
        table=follow_up.occupancy_table,
        draw=course.draw_occupancy,
        pooled=lambda table: table[table["subjects"] >= LEAST_CELL],
        is_telling=lambda table: table["time"].max() > 0,
        applies=_is_timed,
    ),
    "missingness": Plot(
        title="Missing values by stage",
        caption="The model assumes that a value's absence says nothing more about the stage. If a "
        "marker goes missing, or visits stop, mainly at late stages, those stages rest on the "
        "fitter subjects and their waits may be overstated: refit without that marker, and "
        f"compare. Grey stages have under {LEAST_CELL} subjects.",
        table=stages.missing_table,
        draw=stages.draw_missing,
        pooled=stages.pooled_missing,
        is_telling=lambda table: table["missing"].max() > 0,
    ),
    "trace": Plot(
        title="Sampler traces",
        caption="The chains should overlap and show no trend. If one stays apart, raise n_samples. "
        "A joint fit's log-likelihood is given the noise's latent factors, so it swings widely.",
        table=order.trace_table,
        draw=order.draw_trace,
        applies=lambda fit: fit.trace.size > 0,
    ),
}
