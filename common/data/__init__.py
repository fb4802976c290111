"""Manifests, splits, and importers of public data sets."""

from common.data.manifest import Case, Manifest, read_manifest
from common.data.splits import Split
from common.data.targets import Targets
from common.data.task import Task

__all__ = ["Case", "Manifest", "Split", "Targets", "Task", "read_manifest"]
