"""What the bundles' configs wire together."""

from common.engine.checkpoints import Checkpoints
from common.engine.cohort import Cohort
from common.engine.config import default_device, start_bundle
from common.engine.elm import FitElm
from common.engine.finish import Finish
from common.engine.imagenet import match_resnet50
from common.engine.in_order import InOrder
from common.engine.inference import PendingCases, RecordResults, optional_manifest
from common.engine.lesion_seeding import seed_lesion_scorer
from common.engine.losses import ASoftmaxLoss, OrdinalLoss
from common.engine.processes import default_workers, join_processes
from common.engine.results import Results
from common.engine.run_folder import RunFolder
from common.engine.schedule import LearningRateSchedule, Reseed, ShuffledBatches, parameter_groups
from common.engine.validation import ValidationFigures, own_share
from common.engine.weights import describe, load_trained

__all__ = [
    "ASoftmaxLoss",
    "Checkpoints",
    "Cohort",
    "Finish",
    "FitElm",
    "InOrder",
    "LearningRateSchedule",
    "OrdinalLoss",
    "PendingCases",
    "RecordResults",
    "Reseed",
    "Results",
    "RunFolder",
    "ShuffledBatches",
    "ValidationFigures",
    "default_device",
    "default_workers",
    "describe",
    "join_processes",
    "load_trained",
    "match_resnet50",
    "optional_manifest",
    "own_share",
    "parameter_groups",
    "seed_lesion_scorer",
    "start_bundle",
]
