"""Finding photographs of the same thing, even when they were resized or saved again."""

import math
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from tqdm import tqdm

from common.data.ids import canonical_id
from common.data.importers.imported import Imported
from common.errors import InputError
from common.io.image import read_image

_SIDE = 64
_SAME_ABOVE = 0.9
_BUCKET = 256


def _signature(path: Path) -> np.ndarray:
    """The fine pattern in the image's middle, as a unit vector. Lighting and the camera's outline are left out."""
    grey = cv2.resize(read_image(path, 256).pixels.mean(2), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    middle = grey[_SIDE // 5 : -_SIDE // 5, _SIDE // 5 : -_SIDE // 5]
    detail = middle - cv2.GaussianBlur(middle, (0, 0), 1.5)
    limit = np.percentile(np.abs(detail), 75) + 1e-6  # so that the optic disc does not outweigh the vessels
    detail = detail.clip(-limit, limit).ravel()
    return (detail - detail.mean()) / (np.linalg.norm(detail - detail.mean()) + 1e-12)


def similar_groups(signatures: np.ndarray) -> list[list[int]]:
    """Group the indices of unit vectors that are alike, directly or through others, without comparing all pairs.

    Random planes sort the vectors into small buckets, and only a bucket's members are compared. That is repeated
    until a pair just at the limit has less than one chance in a million of never sharing a bucket.
    """
    sets, first = DisjointSet(range(len(signatures))), dict[bytes, int]()
    for index, signature in enumerate(signatures):
        sets.merge(index, first.setdefault(signature.tobytes(), index))
    different = np.array(list(first.values()), int)
    planes = int(math.log2(max(len(different) / _BUCKET, 1)))
    together = (1 - math.acos(_SAME_ABOVE) / math.pi) ** planes
    random = np.random.default_rng(0)
    for _ in range(math.ceil(math.log(1e-6) / math.log1p(-together)) if planes else 1):
        cuts = random.standard_normal((signatures.shape[1], planes), np.float32)
        codes = ((signatures @ cuts > 0) @ (2 ** np.arange(planes)))[different]
        for code in np.unique(codes):
            members = different[codes == code]
            bucket = signatures[members]
            for a, b in members[np.argwhere(np.triu(bucket @ bucket.T > _SAME_ABOVE, 1))].tolist():
                sets.merge(a, b)
    return sorted(sorted(subset) for subset in sets.subsets())


def group_repeats(imported: Imported) -> None:
    """Give each row a `group_id` that repeats of its image share. Rows whose image cannot be read are left out."""
    rows, signatures = [], []
    for row in tqdm(imported.rows, desc="Comparing", unit="image", disable=None):
        try:
            signatures.append(_signature(row["image"]))
            rows.append(row)
        except InputError as error:
            imported.left_out.append((row["image"].name, str(error)))
    imported.rows, groups = rows, similar_groups(np.array(signatures)) if rows else []
    uses: Counter[str] = Counter()
    for group in groups:
        name = "g_" + min(rows[i]["image"].stem for i in group)
        uses[canonical_id(name)] += 1
        if (count := uses[canonical_id(name)]) > 1:  # files of the same name in different folders
            name += f"/{count}"
        for i in group:
            rows[i]["group_id"] = name
    repeated = [{rows[i]["label"] for i in group} for group in groups if len(group) > 1]
    conflicts = sum(len(labels) > 1 for labels in repeated)
    imported.notes.append(f"{len(repeated)} images are repeated and were grouped; {conflicts} have conflicting labels.")
