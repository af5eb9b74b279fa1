"""A few users' latest clicks and interests beside their lists."""

from dataclasses import replace

from pipeline.lists.profiles import Profile, profiles
from pipeline.night import Night
from pipeline.registry.releases import Serving
from pipeline.tables.declarations import RECOMMENDATIONS, SEQUENCES

CANDIDATES, ENOUGH_CLICKS = 200, 12


def sample_users(night: Night, count: int, with_interests: bool = False) -> list[Profile]:
    store = night.project.store
    sequences = store.files(SEQUENCES).only(date=night.date).dataset()
    some = sequences.head(CANDIDATES, ["user_id", "clicked"])
    clicks = {row["user_id"]: min(sum(row["clicked"]), ENOUGH_CLICKS) for row in some.to_pylist()}
    chosen = sorted(clicks, key=lambda id_: -clicks[id_])[:count]
    found = profiles(store, store.files(RECOMMENDATIONS).only(date=night.date), night.date, chosen)
    return _with_interests(night, found) if with_interests else found


def _with_interests(night: Night, users: list[Profile]) -> list[Profile]:
    from models.base import Embedding
    from models.data.vocabulary import UNKNOWN
    from models.reasons import interests_of
    from pipeline.registry.tracking import Registry
    from pipeline.step8_publish.extras import embedding_name, load_embeddings

    release, store = Serving.from_note(night.record("publish")).release, night.project.store
    if (name := embedding_name(release)) is None:
        return users
    with store.scratch() as bundles:
        Registry(night.project).fetch_bundle(name, release.versions[name], bundles / name)
        model = load_embeddings(release, bundles)
    assert isinstance(model, Embedding)
    vocabulary, described = model.items.vocabulary, []
    for user in users:
        clicks = vocabulary.indexes([event.item_id for event in user.history if event.clicked])
        known = clicks[clicks != UNKNOWN]
        groups = interests_of(model, known) if len(known) else []
        described.append(replace(user, interests=[[vocabulary.ids[i] for i in g] for g in groups]))
    return described
