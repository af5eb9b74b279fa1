import numpy as np

from models.data.features import encode_features
from tests.models.examples import dataset


def test_favourites_are_the_most_clicked_items():
    data = dataset({"ann": "e d e -f -f -f"})
    assert data.histories.clicks.favourites(3).tolist() == [[1, 0, -1]]


def test_features_are_categorical_multi_valued_or_numeric():
    columns = {"genre": ["a|b", " b", None], "year": ["1990", "", "2000"], "new": ["0", "1", "0"]}
    features = encode_features(columns, 3).take(np.array([0, 1, 2, -1]))
    assert [
        {features.names[token]: value for token, value in zip(*row, strict=True) if value}
        for row in zip(features.tokens, features.values, strict=True)
    ] == [{"genre=a": 1, "genre=b": 1, "year": -1}, {"genre=b": 1, "new": 1}, {"year": 1}, {}]
