"""Compare a live night's release with the champion, and record the verdict in the ledger.

The rule is `judge_challenger` in `releases/comparison.py`, after `releases/served_check.py`;
`decisions.overrule` adds rollbacks. If the winner's lists then fail their gate, `publish` withdraws
it again.
"""

from typing import Any

from models.registry import FALLBACK
from pipeline.releases import decisions
from pipeline.releases.entries import PROMOTED, REFUSED, Release, Verdict
from pipeline.releases.ledger import challenger_of, is_live, read_ledger
from pipeline.releases.production import changing_production, record
from pipeline.runs.context import Night
from pipeline.runs.results import PromoteResult
from pipeline.runs.step import NightStep


class Promote(NightStep[PromoteResult]):
    """Make a live night's models the champions, if they hold up against those."""

    name, result, version, spreads = "promote", PromoteResult, 2, True

    def inputs(self, night: Night) -> Any:
        return night.config.promotion, night.config.publish.serve

    def rerun_key(self, night: Night) -> Any:
        if not is_live(night):
            return None
        ledger, challenger = read_ledger(night.project), challenger_of(night)
        rival = next((each for each in reversed(ledger.champions) if each != challenger), None)
        return ledger.pinned, challenger in ledger.rejected, rival

    def run(self, night: Night) -> PromoteResult:
        challenger = challenger_of(night)
        verdict = _on_merit(night, challenger) if is_live(night) else None
        with changing_production(night.project) as ledger:
            if not (verdict and is_live(night)):
                return PromoteResult()
            verdict = decisions.overrule(ledger, challenger, verdict)
            record(night.project, decisions.apply_verdict(ledger, challenger, verdict))
        return PromoteResult(
            verdict=verdict.outcome, reason=verdict.reason, comparison=verdict.comparison
        )

    def summary(self, night: Night, result: PromoteResult) -> str:
        if result.verdict is None:
            return "not a live run, so the champions stay as they are"
        return f"{result.verdict}: {result.reason}"


def _on_merit(night: Night, challenger: Release) -> Verdict:
    """The verdict that the challenger earns, before any rollback has its say."""
    from pipeline.releases.comparison import NotComparableError, compare, judge_challenger
    from pipeline.releases.registry import Registry
    from pipeline.releases.run_details import log_comparison
    from pipeline.releases.served_check import fault_in_served

    ledger, served = read_ledger(night.project), night.config.publish.serve
    if ledger.champion is None:
        return Verdict(PROMOTED, "These are the first models.")
    if ledger.champion == challenger:
        return ledger.promotion_of(challenger) or Verdict(PROMOTED, "It is the champion already.")
    registry, version = Registry(night.project), ledger.champion.versions.get(served)
    if version is None or not registry.has(ledger.champion):
        return Verdict(PROMOTED, f"The registry has no champion of {served}.")
    if not all(registry.is_intact(*each) for each in ledger.champion.versions.items()):
        return Verdict(PROMOTED, "The champion's weights are damaged.")
    if fault := fault_in_served(night, challenger):
        return Verdict(REFUSED, fault)
    versions = {
        "challenger": (served, challenger.versions[served]),
        "champion": (served, version),
        FALLBACK: (FALLBACK, challenger.versions[FALLBACK]),
    }
    try:
        comparison = compare(night, versions)
    except NotComparableError as error:
        return Verdict(PROMOTED, f"Not compared: the {error}")
    wins, reason = judge_challenger(comparison, night.config.promotion)
    summary = comparison.summary("champion")
    log_comparison(night, {label: versions[label] for label in ("challenger", "champion")}, summary)
    return Verdict(PROMOTED if wins else REFUSED, reason, summary)
