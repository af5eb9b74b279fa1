from dataclasses import replace

import pytest

from models.ranking.rules import ItemFilter, ItemRules, Policy
from models.ranking.together import bought_together
from tests.models.examples import dataset

BASKETS = ["pasta sauce milk"] * 6 + ["pasta milk"] * 2 + ["tea milk jam", "tea jam milk"] * 10


@pytest.mark.parametrize(("excluded", "first"), [((), "sauce"), (("sauce",), "milk")])
def test_a_companion_leads_the_item_that_is_in_every_basket(excluded, first):
    data = dataset({f"u{n}": basket for n, basket in enumerate(BASKETS)})
    ids, one_day = (
        data.items.vocabulary.ids,
        replace(data.histories, times=0 * data.histories.times),
    )
    rules = ItemFilter(Policy(3, False, ItemRules(frozenset(excluded))), ids)
    related, _ = bought_together(one_day, rules, 3)
    found = [ids[index] for index in related[ids.index("pasta")] if index >= 0]
    assert found[0] == first
    assert not {"pasta", "tea", "jam", *excluded} & set(found)
