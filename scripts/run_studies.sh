#!/usr/bin/env bash
# Runs what docs/reproduction.md reports, and copies the figures to docs/results. It resumes where it stopped.
#
#     scripts/run_studies.sh DATA RUNS [NAME ...]
#
# DATA and RUNS are as in train_shipped.sh, which writes RUNS/slabs.csv. Afterwards,
# python scripts/write_reproduction.py rewrites the page.
set -euo pipefail
data=$1 runs=$2 scripts=$(dirname "$0")
shift 2
results=$scripts/../docs/results
mkdir -p "$results"

study() {
    local manifest=$data/$1/labels.csv
    [ "$1" != outlined ] || manifest=$runs/slabs.csv
    shift
    screening study "$manifest" "$@" --output "$runs/study_$name" --set "cache_dir=$runs/cache"
    cp "$runs/study_$name/metrics.json" "$results/$name.json"
}

for name in ${@:-nodule_folds mammogram nodules anisotropic cnn_elm retinopathy protocols}; do
    case $name in
    nodule_folds) study outlined dirlean anisotropic cnn_elm --epochs 6 --by values ;;
    mammogram) study inbreast mammogram:paper --by view ;;
    nodules)
        study lidc/slabs dirlean:labels_only,{dirl_lea,dirl_only,lea_only,plain_cnn,resnet10} \
            --folds 1 --set test_share=0.3 --epochs 10 --by values
        ;;
    anisotropic) study lidc/slabs anisotropic:labels_only,ablation_{c,b,a} --epochs 10 --by values ;;
    cnn_elm) study lidc/axial cnn_elm:labels_only{,\,no_elm} --epochs 8 ;;
    retinopathy)
        study aptos retinopathy:{imagenet,stem_only,cbam_only,fusion_only,resnet50} --folds 1 --set test_share=0.3 \
            --epochs 4 --set 'pretraining#steps=250' --set 'rate_factors={"head":5}' --set learning_rate=0.0015 \
            --set 'reader#size=128' --set 'to_input#sigma=6' --set 'to_input#brightness=0' \
            --set 'network_def#backbone#pool_power=1' \
            --set 'augment#transforms=[{"_target_": "common.transforms.RandFundusd"}, "@to_input"]'
        ;;
    protocols)
        python "$scripts/audit_protocols.py" "$data" "$runs"
        cp "$runs/protocols.json" "$results"
        ;;
    *) echo "There is no study called $name." >&2 && exit 2 ;;
    esac
done
