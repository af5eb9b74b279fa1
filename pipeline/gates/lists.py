"""The output gate: are the staged lists fit to serve?"""

from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from models.ranking.rules import MAIN
from pipeline.config import Config
from pipeline.gates.list_facts import Expected, facts_of
from pipeline.gates.runner import Figure, Result, check_figures, own_checks, run_checks
from pipeline.gates.shifts import shifts

FAULT_ADVICE = "This is a fault in nightrec or in a model that was added to it; please report it."
# Each fault, and the key of its action.
FAULTS = {
    "lists too short": "length",
    "lists too long": "length",
    "lists with broken ranks": "length",
    "lists with bad scores": "length",
    "lists for unknown users": "length",
    "lists with repeats": "repeats",
    "lists with seen items": "rules",
    "lists with unseen items": "rules",
    "lists with too many seen items": "rules",
    "lists with unavailable items": "rules",
    "lists with items of other markets": "rules",
    "lists over the category cap": "rules",
}


def check_lists(
    config: Config, expected: Expected, lists: DataFrame, named: DataFrame | None = None
) -> list[Result]:
    """`lists` holds rows of `recommendations`, and `named` rows of `live_lists`."""
    every = lists.withColumn("list", F.lit(MAIN))
    gates = config.gates
    facts = facts_of(config, every.unionByName(named) if named else every, expected)
    totals = facts.agg(*(F.sum(name) for name in FAULTS), F.avg("covered")).collect()[0]
    served = lists.where(F.col("model") == config.publish.serve)
    figures = [
        Figure(name, getattr(gates.actions, key), total, FAULT_ADVICE, at_most=0)
        for (name, key), total in zip(FAULTS.items(), totals, strict=False)
    ]
    figures += [
        Figure(
            "users covered",
            gates.actions.users_covered,
            totals[-1],
            "Too many users have no item left: check items.columns.available and the rules under "
            "publish, or lower gates.min_users_covered.",
            at_least=gates.min_users_covered,
        ),
        *shifts(config, served, expected),
    ]
    if expected.catalogue is not None:
        on_offer = every.where(F.col("model") == config.publish.serve)
        figures.append(
            _unlisted(on_offer.unionByName(named) if named else on_offer, expected.catalogue)
        )
    own = list(own_checks(gates, "lists"))
    results = check_figures(figures) + run_checks(served, own)
    if named is None:
        return results
    named = named.where(F.col("model") == config.publish.serve)
    for name in expected.named:
        checks = [replace(check, name=f"{check.name} on {name}") for check in own]
        results += run_checks(named.where(F.col("list") == name), checks)
    return results


def _unlisted(served: DataFrame, catalogue: DataFrame) -> Figure:
    lacking = served.select("item_id").distinct().join(catalogue, "item_id", "left_anti")
    count, example = lacking.agg(F.count("*"), F.min("item_id")).collect()[0]
    advice = (
        f"The item file lacks them, such as {example}. If they have left the catalogue, set "
        "items.unlisted to unavailable."
    )
    return Figure("unlisted items served", "warn", count, advice, at_most=0)
