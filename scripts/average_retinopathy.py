"""Finish the shipped retinopathy weights: the mean of the last two cycles', calibrated and tested at 384 pixels.

    python scripts/average_retinopathy.py RUNS

On validation this did better than either cycle alone, at 336 or at 416 pixels. RUNS is as in train_shipped.sh.
"""

import sys
from pathlib import Path

from common import api

SETTINGS = {"reader#size": 384, "to_input#sigma": 17, "public_data": "APTOS 2019 and DeepDRiD"}


def main(runs: Path) -> None:
    cycles = [runs / f"retinopathy_{number}/model.pt" for number in (3, 4)]
    first, last = (api.load("retinopathy", path, "cpu").network.state_dict() for path in cycles)
    state = {name: (first[name] + value) / 2 if value.is_floating_point() else value for name, value in last.items()}
    settings = SETTINGS | {"cache_dir": str(runs.absolute() / "cache")}
    manifest, output = runs / "fewer_photographs.csv", runs / "retinopathy"
    api.adopt("retinopathy", state, manifest, output, weights=cycles[-1], settings=settings)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
