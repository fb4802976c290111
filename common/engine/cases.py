"""Going through a manifest's cases: what identifies one, and what is said when one fails."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from common.data.manifest import Case, Manifest, by_scan
from common.errors import InputError, find_input_error
from common.io.files import change_stamp, content_hash, short_hash

Reader = Callable[[Mapping[str, Any]], Mapping[str, Any]]


def file_hash(case: Case) -> str:
    """A hash of the image's files. They are read once while unchanged, however many rows and runs share them."""
    return _hash_at(case.image, change_stamp(case.image))


@lru_cache(maxsize=2**16)
def _hash_at(image: Path, _stamp: str) -> str:
    return content_hash(image)


def pixel_hash(loaded: Mapping[str, Any]) -> str:
    """A hash of what a reader gave, which survives a change of file format."""
    return short_hash(np.ascontiguousarray(loaded["image"]).tobytes())


def visit_all(manifest: Manifest, visit: Callable[[Case], None], title: str) -> None:
    """Visit each case, a scan at a time, and then raise one error that lists every row that failed."""
    problems = {}
    for index in tqdm(by_scan(manifest.cases), desc=title, unit="case", mininterval=1, disable=None):
        case = manifest.cases[index]
        try:
            if case.problem:
                raise InputError(case.problem)
            visit(case)
        except Exception as error:
            problems[case.line] = problem_from(error, case)
    manifest.refuse_rows(problems)


def problem_from(error: Exception, case: Case) -> str:
    """The message for what went wrong with one case, so that a long job goes on without it.

    The system's refusal of anything but the case's own files, such as a full disk, is raised again.
    """
    if known := find_input_error(error):
        return str(known)
    if not isinstance(error, OSError) or error.errno is None:
        cause = error.__cause__ or error
        return f"{case.image}: failed unexpectedly ({type(cause).__name__}: {str(cause)[:200]}). Check the file."
    if error.filename and Path(error.filename).is_relative_to(case.image):
        return f"{error.filename}: cannot be read ({error.strerror})."
    raise error
