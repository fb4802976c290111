#!/usr/bin/env bash
# Trains the shipped weights.
#
#     scripts/train_shipped.sh DATA SCANS RUNS
#
# DATA holds lidc/slabs, lidc/axial, lidc/cubes, aptos, idrid, inbreast and mias, each with a labels.csv, and SCANS twelve
# whole chest CTs with a findings.csv; the model cards describe them. To ship a run, copy its model.pt and model.json to
# the bundle's models/ folder. Ship the outliner before training the nodule classifiers, which call on it.
set -euo pipefail
data=$1 scans=$2 runs=$3 root=$(dirname "$0")/..

train() {
    local run=$1 bundle=$2 set=$3
    shift 3
    screening train "$bundle" "$data/$set/labels.csv" --output "$runs/$run" --set "cache_dir=$runs/cache" --resume "$@"
}

# On two processes. A --batch_size is each one's.
train_lung() {
    local run=$1 bundle=$root/bundles/lung_nodule_$2 manifest=$3
    shift 3
    OMP_NUM_THREADS=1 torchrun --nproc_per_node=2 -m monai.bundle run training --bundle_root "$bundle" \
        --config_file "['$bundle/configs/train.json','$bundle/configs/multi_gpu_train.json']" --resume True \
        --manifest "$manifest" --output_dir "$runs/$run" --cache_dir "$runs/cache" --public_data LIDC-IDRI "$@"
}

python "$root/scripts/lidc_manifests.py" "$data" "$scans" "$runs"
[ -f "$runs/outlines.csv" ] || screening import outlines "$runs/nodules.csv" --output "$runs/outlines.csv"
# scripts/measure_outliner.py scores its test split, from the click on.
train_lung outliner segmentation "$runs/outlines.csv" --batch_size 14 --val_interval 4 --score_test False
for name in dirlean anisotropic cnn_elm; do
    train_lung $name classification_$name "$runs/slabs.csv" --batch_size 16 --exclude "$data/lidc/cubes/labels.csv" \
        --score_meaning "The score is radiologists' suspicion of malignancy in LIDC-IDRI, where about 3 in 10 nodules were rated malignant. It is not a risk of cancer."
done
# The first fold is the one that ships. scripts/measure_detector.py pools all three.
for fold in 0 1 2; do
    train_lung detector$fold detection "$runs/marks$fold.csv" --cache_dir "$runs/detector_cache" \
        --public_data "LIDC-IDRI and QIN LUNG CT"
done

train retinopathy_first retinopathy aptos --variant imagenet --set "public_data=APTOS 2019" --set score_test=false
train retinopathy retinopathy aptos --weights "$runs/retinopathy_first/model.pt" --seed 1 --set 'cohort#split#seed=0' \
    --epochs 6 --set learning_rate=0.0007 --set "public_data=APTOS 2019"

train mammogram mammogram inbreast --variant imagenet --set public_data=INbreast \
    --set "score_meaning=The score is the probability of a radiologist's BI-RADS 4 to 6 in INbreast, where about 1 in 4 images had it. It is not a risk of cancer."
