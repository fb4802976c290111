"""Finding photographs of the same thing, even when they were resized or saved again."""

from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from common.data.importers.imported import Imported
from common.data.splits import link
from common.errors import InputError
from common.io.image import read_image

_SIDE = 64
_SAME_ABOVE = 0.9


def _signature(path: Path) -> np.ndarray:
    """The fine pattern in the image's middle, as a unit vector. Lighting and the camera's outline are left out."""
    grey = cv2.resize(read_image(path, 256).pixels.mean(2), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    middle = grey[_SIDE // 5 : -_SIDE // 5, _SIDE // 5 : -_SIDE // 5]
    detail = middle - cv2.GaussianBlur(middle, (0, 0), 1.5)
    limit = np.percentile(np.abs(detail), 75) + 1e-6  # so that the optic disc does not outweigh the vessels
    detail = detail.clip(-limit, limit).ravel()
    return (detail - detail.mean()) / (np.linalg.norm(detail - detail.mean()) + 1e-12)


def group_repeats(imported: Imported) -> None:
    """Give each row a `group_id` that repeats of its image share. Rows whose image cannot be read are left out."""
    rows, signatures = [], []
    for row in tqdm(imported.rows, desc="Comparing", unit="image", disable=None):
        try:
            signatures.append(_signature(row["image"]))
            rows.append(row)
        except InputError as error:
            imported.left_out.append((row["image"].name, str(error)))
    imported.rows, matrix = rows, np.array(signatures)
    groups = link([str(i), *map(str, np.flatnonzero(matrix @ own > _SAME_ABOVE))] for i, own in enumerate(matrix))
    taken: set[str] = set()
    for group in groups:
        name = "g_" + min(rows[i]["image"].stem for i in group)
        while name.casefold() in taken:  # files of the same name in different folders
            name += "_"
        taken.add(name.casefold())
        for i in group:
            rows[i]["group_id"] = name
    repeated = [{rows[i]["label"] for i in group} for group in groups if len(group) > 1]
    conflicts = sum(len(labels) > 1 for labels in repeated)
    imported.notes.append(f"{len(repeated)} images are repeated and were grouped; {conflicts} have conflicting labels.")
