"""`nightrec.yaml`, typed."""

from pipeline.config.loading import load_config
from pipeline.config.schema import Config

__all__ = ["Config", "load_config"]
