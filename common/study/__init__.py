"""Cross-validation of several models on the same folds, beside trivial baselines."""

from common.study.run import run_study

__all__ = ["run_study"]
