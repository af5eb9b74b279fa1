"""Imported by the stored code of a model version of format 1."""

from pipeline.scoring.bundle import Bundle as Bundle
