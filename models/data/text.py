"""Titles and descriptions as vectors, whose cosine says how alike two texts are."""

from collections.abc import Sequence

import numpy as np

from models.data.features import unit
from models.errors import ModelError

WORD_BUCKETS, DIM = 1 << 16, 128


def encode_texts(texts: Sequence[str], encoder: str | None = None) -> np.ndarray:
    """[texts, any] of length 1, or 0 for a blank. `encoder` names a model2vec model or folder."""
    vectors = _pretrained(texts, encoder) if encoder else _tf_idf(texts)
    has_text = np.array([bool(text.strip()) for text in texts])[:, None]
    return (unit(vectors) * has_text).astype(np.float16)


def _tf_idf(texts: Sequence[str]) -> np.ndarray:
    """Projected at random, which keeps the rare words that a factorisation would drop."""
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

    words = HashingVectorizer(
        n_features=WORD_BUCKETS, alternate_sign=False, norm=None, dtype=np.float32
    )
    weights = TfidfTransformer(sublinear_tf=True).fit_transform(words.transform(texts))
    return weights @ np.random.default_rng(0).standard_normal((WORD_BUCKETS, DIM), np.float32)


def _pretrained(texts: Sequence[str], encoder: str) -> np.ndarray:
    try:
        from model2vec import StaticModel
    except ImportError:
        raise ModelError(
            "items.encoder needs model2vec.\nInstall it with: pip install 'nightrec[text]'"
        ) from None
    try:
        model = StaticModel.from_pretrained(encoder, force_download=False)
    except (OSError, ValueError) as error:
        raise ModelError(
            f"items.encoder: cannot load {encoder}: {str(error).splitlines()[0]}\n"
            "Name a model2vec model on Hugging Face, or a folder that holds one."
        ) from None
    vectors = model.encode(list(texts)).astype(np.float32)
    # What all of a catalogue's texts share would make every pair look alike.
    return vectors - vectors[vectors.any(axis=1)].sum(axis=0) / max(vectors.any(axis=1).sum(), 1)
