import numpy as np
import pytest
import torch

from models.blend.config import BlendConfig
from models.blend.model import SIGNALS, Blend
from models.blend.serendipity import DITHER, dither, with_surprises
from models.data.histories import SECONDS_PER_DAY
from models.evaluation.measure import Judge
from models.evaluation.splits import by_time, leave_one_out
from models.lineup import ranker_for
from models.ranking import Ranker
from models.registry import MODELS
from models.training.stages import fit, train_stages
from models.training.trainer import Run
from tests.models.examples import dataset, listed, rings
from tests.models.test_contract import SMALL_SSEPT, ClickContract

SPLIT = leave_one_out(rings(), exclude_seen=True)


def trained(window, **settings):
    models = {}
    for name, given in (settings | {"popular": {}, "blend": {}}).items():
        members = dict(models) if name == "blend" else None
        models[name] = fit(name, MODELS[name].config(**given), window, Run(), members).model
    return models


@pytest.fixture(scope="module")
def models():
    torch.set_num_threads(1)
    return trained(SPLIT.validation, ssept=SMALL_SSEPT, purs=ClickContract.settings)


def signals_of(data, user, item):
    blend = Blend(BlendConfig(), data.users, data.items)
    blend.count(data.histories)
    (pool,) = Ranker(blend, exclude_seen=False).pools(data, 1)
    row = pool.rows.tolist().index(data.users.vocabulary.ids.index(user))
    place = pool.items[row].tolist().index(data.items.vocabulary.ids.index(item))
    return dict(zip(SIGNALS, blend.signals(pool)[row, place].tolist(), strict=True))


def test_trends_count_users_and_repeats_count_a_users_days():
    data = dataset({"ann": "a b a -c b", "bob": "a c c"})
    found = signals_of(data, "ann", "a")
    assert found["trend_2"] == pytest.approx(np.log(0.1 + 1 / 2 + 1 / 4))
    assert [found[f"repeat{name}"] for name in ("", "_count", "_visits", "_7")] == pytest.approx(
        [1, np.log(2), np.log(4), np.log1p(2 ** (-4 / 7) + 2 ** (-2 / 7))]
    )
    assert {v for name, v in signals_of(data, "ann", "c").items() if "repeat" in name} == {0}


@pytest.mark.parametrize("signal", ["together_ever", "together_lately", "feature_taste"])
def test_taste_singles_out_the_users_own_ring(signal):
    data = rings()
    own = data.items.vocabulary.ids[data.histories.items[0]][:2]
    found = {ring: signals_of(data, "u0", f"{ring}i3")[signal] for ring in ("r0", "r1", "r2", "r3")}
    assert [ring for ring, value in found.items() if value > found[own] / 2 > 0] == [own]


def test_the_blend_is_as_good_as_its_best_member(models):
    judge = Judge(SPLIT.test)
    ndcg = {n: judge.lists(ranker_for(n, models, True))["ndcg_at_10"] for n in models}
    assert ndcg.pop("blend") > 0.97 * max(ndcg.values())


def test_a_member_that_misleads_gets_no_positive_weight(models):
    wrong = models["ssept"].grown(models["ssept"].users, models["ssept"].items)
    with torch.no_grad():
        wrong.transformer.norm.weight.neg_()
        wrong.transformer.norm.bias.neg_()
    members = {"ssept": wrong, "popular": models["popular"]}
    weights = fit("blend", BlendConfig(), SPLIT.validation, Run(), members).model.settings()
    assert weights["weight.ssept"] < 0 < models["blend"].settings()["weight.ssept"]


def test_weights_come_from_the_validation_and_last_through_the_stages(models):
    members = {name: model for name, model in models.items() if name != "blend"}
    for stage in train_stages("blend", BlendConfig(), SPLIT, Run(), members):
        assert stage.model.weights.equal(models["blend"].weights)


def test_own_items_are_candidates_only_where_repeats_are_allowed():
    data = dataset({f"u{n}": f"own{n} hit own{n} " * 14 for n in range(60)})
    for exclude_seen in (False, True):
        split = by_time(data, 42 * SECONDS_PER_DAY, 7, 1, exclude_seen)
        members = {
            "popular": fit("popular", MODELS["popular"].config(), split.validation, Run()).model
        }
        config = BlendConfig(candidates=1, trending=1)
        blend = fit("blend", config, split.validation, Run(), members).model
        lists = listed(ranker_for("blend", members | {"blend": blend}, exclude_seen).rank(data, 2))
        assert {f"own{n}" in row.split() for n, row in enumerate(lists)} == {not exclude_seen}


def test_members_may_have_other_vocabularies(models):
    data = SPLIT.test.before
    order = type(data.items.vocabulary)(reversed(models["blend"].items.vocabulary.ids))
    moved = SPLIT.validation.before.grown_from(models["blend"].users.vocabulary, order)
    blend = Blend(BlendConfig(), moved.users, moved.items)
    blend.count(moved.histories)
    blend.weights.copy_(models["blend"].weights)
    one, other = (
        ranker_for("blend", models | {"blend": b}, True) for b in (blend, models["blend"])
    )
    assert listed(one.rank(data, 1)) == listed(other.rank(data, 1))


def test_the_dither_is_uniform_and_follows_the_user_not_the_batch(models):
    (pool,) = Ranker(models["blend"]).pools(SPLIT.test.data, 1)
    found = dither(pool) / DITHER
    assert np.histogram(found, 4, (0, 1))[0] / found.numel() == pytest.approx([0.25] * 4, abs=0.02)
    alone = pool._replace(histories=pool.histories.take(np.array([7])), items=pool.items[7:8])
    assert dither(alone).equal(dither(pool)[7:8])


def test_serendipity_raises_unexpectedness(models):
    judge = Judge(SPLIT.test)
    plain, bold = (judge.lists(ranker_for("blend", models, True, serendipity=s)) for s in (0, 5))
    assert bold["unexpectedness_at_10"] > 1.05 * plain["unexpectedness_at_10"]
    assert bold["ndcg_at_10"] > 0.8 * plain["ndcg_at_10"]


@pytest.mark.parametrize(("serendipity", "expected"), [(1, [0, 1]), (20, [0, 2]), (99, [2, 3])])
def test_the_last_place_gives_way_first_and_never_to_a_barred_item(serendipity, expected):
    scores = torch.tensor([[0.6, 0.3, 0.06, 0.04, 1]]).log()
    real, unexp = torch.tensor([[True] * 4 + [False]]), torch.tensor([[0, 0, 1, 1, 2.0]])
    new = with_surprises(scores, real, serendipity * unexp, k=2)
    assert new[0, :4].argsort(descending=True)[:2].tolist() == expected
