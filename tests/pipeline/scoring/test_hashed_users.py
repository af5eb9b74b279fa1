from models.data.dataset import Entities
from models.data.files import save_entities
from pipeline.scoring.hashed_users import read_hashed_users, write_hashed_users


def test_hashed_users_are_found_at_their_stored_index(tmp_path):
    for ids, expected in ((["ann", "Ann", "zoë", " bob"], [2, 0, -1, 1]), ([], [-1] * 4)):
        save_entities(Entities.plain(ids), tmp_path, "users")
        write_hashed_users(tmp_path, tmp_path / "hashed")
        users = read_hashed_users(tmp_path, tmp_path / "hashed")
        assert users.vocabulary.indexes(["zoë", "ann", "bob", "Ann"]).tolist() == expected
        assert len(users) == len(ids)
