from models.popular.config import PopularConfig
from models.popular.model import Popular
from tests.models.examples import dataset


def test_popular_counts_users_lately_and_breaks_ties_by_all_time():
    data = dataset({"ann": "old old a a", "bob": "old x b -c", "cy": "b x -c a"})
    model = Popular(PopularConfig(days=2), data.users, data.items)
    model.count(data.histories)
    assert model.scores.tolist() == [2.5, 1.5, 0, 0.5, 0.5]  # a b c old x
