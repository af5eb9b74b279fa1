from models.data.dataset import Entities
from models.data.features import encode_features
from models.data.vocabulary import Vocabulary
from models.ranking.cold_start import with_cold_start_items
from models.ranking.rules import ItemRules
from tests.models.examples import dataset, listed, rank


def test_a_new_item_goes_to_the_users_of_its_kind(ssept):
    ids = [*ssept.items.vocabulary.ids, "r1new", "r2new", "featureless"]
    catalogue = Entities(
        Vocabulary(ids), encode_features({"ring": [*(id_[:2] for id_ in ids[:-1]), ""]}, len(ids))
    )
    model, rules = (
        with_cold_start_items(ssept, catalogue, 10),
        ItemRules(allowed=frozenset(ids[-3:])),
    )
    users = dataset({"ann": "r1i1 r1i2 r1i3", "bob": "r2i1 r2i2 r2i3"})
    assert listed(rank(model, users, 3, rules=rules)) == ["r1new r2new", "r2new r1new"]
