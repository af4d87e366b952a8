#!/usr/bin/env bash
# Speaker verification with i-vectors and PLDA.
#
#   egs/verification/run.sh --corpus DIR --exp exp/verification
#
# DIR holds the Kaldi data directories train/ and dev/, and dev/trials. --help lists the options.
set -euo pipefail
task=verification
# shellcheck source=utils/recipe.sh
. "$(dirname "$(readlink -f "$0")")/../../utils/recipe.sh"

if [ "$stage" -le 0 ] && [ "$stop_stage" -ge 0 ]; then
  # Check the data directories and the trials, and copy them into the experiment.
  ivec prepare "${options[@]}"
fi

if [ "$stage" -le 1 ] && [ "$stop_stage" -ge 1 ]; then
  # Plan copies of the training speech, with --set augment.enabled=true.
  ivec augment "${options[@]}"
fi

if [ "$stage" -le 2 ] && [ "$stop_stage" -ge 2 ]; then
  # MFCCs with deltas, of originals and copies.
  ivec features "${options[@]}"
fi

if [ "$stage" -le 3 ] && [ "$stop_stage" -ge 3 ]; then
  # The GMM-UBM.
  ivec train-ubm "${options[@]}"
fi

if [ "$stage" -le 4 ] && [ "$stop_stage" -ge 4 ]; then
  # Posteriors, and the total-variability matrix.
  ivec train-tv "${options[@]}"
fi

if [ "$stage" -le 5 ] && [ "$stop_stage" -ge 5 ]; then
  # One length-normalised i-vector per utterance.
  ivec extract "${options[@]}"
fi

if [ "$stage" -le 6 ] && [ "$stop_stage" -ge 6 ]; then
  # PLDA over the training speakers. Writes model.h5.
  ivec train-plda "${options[@]}"
fi

if [ "$stage" -le 7 ] && [ "$stop_stage" -ge 7 ]; then
  # Score the trials. Writes the scores, the equal error rate, minDCF and a DET plot.
  ivec score "${options[@]}"
fi
