from datetime import date

from pipeline.releases.decisions import apply_verdict
from pipeline.releases.entries import REFUSED, Ledger, Release, Verdict


def test_a_verdict_that_is_reached_again_enters_the_ledger_once():
    challenger, verdict = Release(date(2025, 3, 31), {"blend": "2"}), Verdict(REFUSED, "Worse.")
    ledger = Ledger(tuple(apply_verdict(Ledger(), challenger, verdict)))
    assert apply_verdict(ledger, challenger, verdict) == []
    assert len(apply_verdict(ledger, challenger, Verdict(REFUSED, "Too few items."))) == 1
