"""A few users' latest clicks and interests beside their lists."""

from dataclasses import replace

from models.data.vocabulary import UNKNOWN
from pipeline.releases.ledger import read_ledger
from pipeline.report.profiles import Profile, profiles
from pipeline.runs.context import Night
from pipeline.runs.results import PublishResult
from pipeline.scoring.products import products_of
from pipeline.scoring.training_data import sequence_files
from pipeline.tables.declarations import RECOMMENDATIONS, SERVED

USERS_READ, ENOUGH_CLICKS = 200, 12


def sample_users(night: Night, count: int, with_interests: bool = False) -> list[Profile]:
    some = sequence_files(night).dataset().head(USERS_READ, ["user_id", "clicked"])
    clicks = {row["user_id"]: min(sum(row["clicked"]), ENOUGH_CLICKS) for row in some.to_pylist()}
    chosen = sorted(clicks, key=lambda id_: -clicks[id_])[:count]
    lists = night.project.tables.files(RECOMMENDATIONS).only(date=night.date)
    own = (
        each for each in reversed(read_ledger(night.project).servings) if each.date == night.date
    )
    served = night.project.tables.files(SERVED).only(serving=next((each.id for each in own), None))
    found = profiles(night.project.tables, night.date, chosen, lists, served)
    return _with_interests(night, found) if with_interests else found


def _with_interests(night: Night, users: list[Profile]) -> list[Profile]:
    from models.artifacts import load_model
    from models.base import Embedding
    from models.ranking.reasons import interests_of
    from pipeline.releases.registry import Registry
    from pipeline.scoring.similarity import embedding_model

    versions = night.result(PublishResult).versions
    if (name := embedding_model(versions)) is None:
        return users
    with night.project.storage.scratch() as scratch:
        bundle = Registry(night.project).fetch(name, versions[name], scratch)
        model = load_model(bundle / name / "served")
    assert isinstance(model, Embedding)
    vocabulary, products, described = model.items.vocabulary, products_of(night.project), []
    for user in users:
        ids = [event.item_id for event in user.history if event.clicked]
        clicks = vocabulary.indexes(products.ids_for(ids))
        id_of = dict(zip(clicks.tolist(), ids, strict=True))
        known = clicks[clicks != UNKNOWN]
        groups = interests_of(model, known) if len(known) else []
        described.append(replace(user, interests=[[id_of[i] for i in g] for g in groups]))
    return described
