"""The code behind every model version. MLflow stores this file and runs it to load one."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

HISTORY = pa.schema(
    {
        "user_id": pa.string(),
        "item_ids": pa.list_(pa.string()),
        "clicked": pa.list_(pa.bool_()),
        "event_times": pa.list_(pa.timestamp("us", "UTC")),
        "weights": pa.list_(pa.float64()),
        "basket_ids": pa.list_(pa.string()),
    }
)
DEFAULTS = {"clicked": True, "event_times": 0, "weights": None, "basket_ids": None}


class Version(PythonModel):
    """Takes rows of `sequences`; returns user_id, rank, item_id, score and source."""

    # MLflow would make type hints on `predict` a schema that refuses lists of timestamps.
    _skip_type_hint_validation = True

    def load_context(self, context: PythonModelContext) -> None:
        # Not at the top: MLflow also runs this file when it logs it, before the code is in place.
        from pipeline.scoring.bundle import Bundle

        self.bundle = Bundle.load(Path(context.artifacts["bundle"]))

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        return self.bundle.recommend(_histories(model_input)).to_pandas()


def _histories(given: Any) -> pa.RecordBatch:
    frame = given.to_pandas() if isinstance(given, pa.Table) else pd.DataFrame(given)
    if missing := [name for name in ("user_id", "item_ids") if name not in frame]:
        raise ValueError(f"No column {missing[0]} (found: {', '.join(map(str, frame.columns))}).")
    lengths = frame["item_ids"].map(len)
    for name, default in DEFAULTS.items():
        cells = zip(frame.get(name, [None] * len(frame)), lengths, strict=True)
        frame = frame.assign(
            **{name: [[default] * n if cell is None else cell for cell, n in cells]}
        )
        if not frame[name].map(len).equals(lengths):
            raise ValueError(f"Each row's {name} must be as long as its item_ids.")
    columns = [
        pa.array(frame[name].tolist()).cast(HISTORY.field(name).type, safe=False)
        for name in HISTORY.names
    ]
    rows = pa.record_batch(columns, schema=HISTORY)
    # A version's own list asks neither when a purchase was sent back, nor what it was worth.
    for name, like in (("return_times", "event_times"), ("values", "weights")):
        rows = rows.append_column(name, pa.nulls(len(frame), HISTORY.field(like).type))
    return rows


set_model(Version())
