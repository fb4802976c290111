#!/usr/bin/env bash
# Trains the shipped weights.
#
#     scripts/train_shipped.sh DATA RUNS
#
# DATA holds lidc/slabs, lidc/axial, lidc/cubes, aptos, idrid, inbreast and mias, each with a labels.csv; the model
# cards describe them. To ship a run, copy its model.pt and model.json to the bundle's models/ folder.
set -euo pipefail
data=$1 runs=$2

train() {
    local run=$1 bundle=$2 set=$3
    shift 3
    screening train "$bundle" "$data/$set/labels.csv" --output "$runs/$run" --set "cache_dir=$runs/cache" --resume "$@"
}

lidc=(
    --set "exclude=$data/lidc/cubes/labels.csv"
    --set public_data=LIDC-IDRI
    --set "score_meaning=The score is radiologists' suspicion of malignancy in LIDC-IDRI, where about 3 in 10 nodules were rated malignant. It is not a risk of cancer."
)
train dirlean_first dirlean lidc/slabs "${lidc[@]}" --set score_test=false
# A second cycle. The saved split keeps the patients where they were, while the seed varies the augmentation.
screening train dirlean "$runs/dirlean_first/split.csv" --output "$runs/dirlean" --set "cache_dir=$runs/cache" --resume \
    --weights "$runs/dirlean_first/model.pt" --seed 1 --epochs 22 --set learning_rate=0.0012 "${lidc[@]}"
train anisotropic anisotropic lidc/slabs "${lidc[@]}"
train cnn_elm cnn_elm lidc/axial "${lidc[@]}"

train retinopathy_first retinopathy aptos --variant imagenet --set "public_data=APTOS 2019" --set score_test=false
train retinopathy retinopathy aptos --weights "$runs/retinopathy_first/model.pt" --seed 1 --set 'cohort#split#seed=0' \
    --epochs 6 --set learning_rate=0.0007 --set "public_data=APTOS 2019"

train mammogram mammogram inbreast --variant imagenet --set public_data=INbreast \
    --set "score_meaning=The score is the probability of a radiologist's BI-RADS 4 to 6 in INbreast, where about 1 in 4 images had it. It is not a risk of cancer."
