"""The public data sets as ordered arrays, read from the folder that NIGHTREC_DATA names."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from models.data.dataset import Dataset, Entities
from models.data.features import encode_features
from models.data.histories import Histories, offsets_of
from models.data.text import encode_texts
from models.data.vocabulary import Vocabulary

KEPT = Path(".benchmarks").absolute()  # for what a benchmark resumes from, and its plots
ORDERED_FILES = {
    "ml-1m": "ml-1m/sequences_5core.txt",
    "games": "amazon-games/sequences.txt",
    "beauty": "amazon-beauty/sequences.txt",
}
RATING_COLUMNS = ["user", "item", "rating", "time"]
ITEM_COLUMNS = {
    "complete-journey": ["department", "brand", "product_category"],
    "ta-feng": ["subclass"],
    "brunch-articles": ["author"],
}
USER_COLUMNS = {"ta-feng": ["age_group", "pin_code"]}
NON_CLICK = "not_recommended"


def data_folder() -> Path:
    if "NIGHTREC_DATA" not in os.environ:
        raise SystemExit("Set NIGHTREC_DATA to the data folder; docs/benchmarks.md has its layout.")
    return Path(os.environ["NIGHTREC_DATA"])


def load(name: str, threshold: float | None = None, encoder: str | None = None) -> Dataset:
    """With no threshold, every event is a click."""
    events = _events(name)
    users, user_ids = pd.factorize(events["user"])
    items, item_ids = pd.factorize(events["item"])
    times = events["time"].to_numpy(np.int64)
    clicked = (events.get("type", events["item"]) != NON_CLICK).to_numpy()
    if threshold is not None:
        clicked = events["rating"].to_numpy(float) >= threshold
    # Events of one instant go in an order that says nothing, as they do in a night.
    ties = pd.util.hash_pandas_object(events[["user", "item", "time"]], index=False).to_numpy()
    order = np.lexsort((np.arange(len(events)) if name in ORDERED_FILES else ties, times, users))
    histories = Histories(
        np.arange(len(user_ids), dtype=np.int32),
        offsets_of(np.bincount(users)),
        items[order].astype(np.int32),
        clicked[order],
        times[order],
        baskets=pd.factorize(events["basket"])[0][order] if "basket" in events else None,
        values=events["revenue"].to_numpy(np.float32)[order] if "revenue" in events else None,
    )
    return Dataset(
        _entities(list(user_ids), _user_features(name)),
        _entities(list(item_ids), _item_features(name), _titles(name, events), encoder),
        histories,
    )


def _read(path: str, separator: str, names: list[str] | None = None) -> pd.DataFrame:
    engine = "python" if len(separator) > 1 else "c"
    return pd.read_csv(
        data_folder() / path,
        sep=separator,
        header=None,
        names=names,
        dtype=str,
        encoding="latin-1",
        engine=engine,
    )


def _events(name: str) -> pd.DataFrame:
    if name in ORDERED_FILES:
        return _read(ORDERED_FILES[name], " ", ["user", "item"]).assign(time=0)
    if name == "ml-100k":
        return _read("ml-100k/u.data", "\t", RATING_COLUMNS)
    if name == "movietweetings":
        return _read("movietweetings/ratings.dat", "::", RATING_COLUMNS)
    if (file := data_folder() / name / "events.parquet").exists():
        events = pd.read_parquet(file).astype({"user": str, "item": str})
        return events.assign(time=events["time"].dt.as_unit("s").astype("int64"))
    files = sorted((data_folder() / name).glob("*.csv"))
    rows = pd.concat(pd.read_csv(file, dtype=str, encoding="latin-1") for file in files)
    rows = rows[rows["CustomerID"].notna() & (rows["Quantity"].astype(int) > 0)]
    seconds = pd.to_datetime(rows["InvoiceDate"]).astype("int64") // 10**9
    names = {
        "CustomerID": "user",
        "StockCode": "item",
        "InvoiceNo": "basket",
        "Description": "title",
    }
    revenue = rows["Quantity"].astype(int) * rows["UnitPrice"].astype(float)
    return rows.rename(columns=names).assign(time=seconds, revenue=revenue)


def _item_features(name: str) -> pd.DataFrame | None:
    if name == "ml-100k":
        return _read("ml-100k/u.item", "|").set_index(0).loc[:, 5:]
    if name == "movietweetings":
        films = _read("movietweetings/movies.dat", "::", ["item", "title", "genres"])
        films["year"] = films["title"].str.extract(r"\((\d{4})\)$")
        return films.drop_duplicates("item").set_index("item")[["genres", "year"]]
    return _columns(name, "item", ITEM_COLUMNS[name]) if name in ITEM_COLUMNS else None


def _user_features(name: str) -> pd.DataFrame | None:
    if name == "ml-100k":
        return _read("ml-100k/u.user", "|").set_index(0).loc[:, 1:3]
    return _columns(name, "user", USER_COLUMNS[name]) if name in USER_COLUMNS else None


def _columns(name: str, side: str, columns: list[str]) -> pd.DataFrame:
    rows = pd.read_parquet(data_folder() / name / f"{side}s.parquet").astype({side: str})
    return rows.set_index(side)[columns].astype("string")


def _titles(name: str, events: pd.DataFrame) -> pd.Series | None:
    """By item. Online Retail has no item file, so an item's first line gives its title."""
    if name == "movietweetings":
        events = _read("movietweetings/movies.dat", "::", ["item", "title", "genres"])
    elif (file := data_folder() / name / "items.parquet").exists():
        events = pd.read_parquet(file).astype({"item": str})
    return events.drop_duplicates("item").set_index("item").get("title")


def _entities(
    ids: list[str],
    features: pd.DataFrame | None,
    titles: pd.Series | None = None,
    encoder: str | None = None,
) -> Entities:
    rows = pd.DataFrame() if features is None else features.reindex(ids).fillna("")
    encoded = encode_features({str(name): rows[name].tolist() for name in rows}, len(ids))
    if titles is not None:
        encoded = replace(
            encoded, text=encode_texts(titles.reindex(ids).fillna("").tolist(), encoder)
        )
    return Entities(Vocabulary(ids), encoded)
