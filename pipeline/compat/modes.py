"""Imported by copies of the released DAG files."""

from pipeline.runs.context import BACKFILL_MODES as BACKFILL_MODES
