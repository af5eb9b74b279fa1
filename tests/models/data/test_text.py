import numpy as np
import pytest
from model2vec import StaticModel
from tokenizers import Tokenizer, models, pre_tokenizers

from models.data.text import encode_texts
from models.errors import ModelError


def cosines(texts, encoder=None):
    vectors = encode_texts(texts, encoder).astype(float)
    return vectors[1:] @ vectors[0]


def test_a_rare_word_counts_for_more_than_a_common_one():
    rare, common, blank, *_ = cosines(["red teapot", "TEAPOT blue", "red sofa", " ", *["red"] * 20])
    assert rare > common + 0.2
    assert blank == 0


def test_a_pretrained_encoder_knows_words_that_mean_the_same(tmp_path):
    words = {"[UNK]": 0, "mug": 1, "cup": 2, "sofa": 3}
    tokenizer = Tokenizer(models.WordLevel(words, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    vectors = np.array([[0, 0], [1, 0.1], [1, 0], [0, 1]], np.float32)
    StaticModel(vectors, tokenizer).save_pretrained(tmp_path)
    cup, sofa = cosines(["mug", "cup", "sofa"], str(tmp_path))
    assert cup > 0.9 > 0 > sofa


def test_a_folder_without_an_encoder_is_named(tmp_path):
    with pytest.raises(ModelError, match=f"items.encoder: cannot load {tmp_path}"):
        encode_texts(["mug"], str(tmp_path))
