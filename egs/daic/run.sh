#!/usr/bin/env bash
# Depression from interview speech with i-vectors and G-PLDA (Nasir et al., 2016).
#
#   egs/daic/run.sh                                      a synthetic demo corpus
#   egs/daic/run.sh --corpus DAIC-WOZ --exp exp/daic     real interviews
#   egs/daic/run.sh --exp exp/daic --stage 4 --ivector-dim 200
#
# --help lists the options. A stage that is up to date does nothing, unless --stage asks for it.
set -euo pipefail
task=depression
# shellcheck source=utils/recipe.sh
. "$(dirname "$(readlink -f "$0")")/../../utils/recipe.sh"

if [ "$stage" -le 0 ] && [ "$stop_stage" -ge 0 ]; then
  # Read the corpus, and write Kaldi data directories of the participant's speech.
  ivec prepare "${options[@]}"
fi

if [ "$stage" -le 1 ] && [ "$stop_stage" -ge 1 ]; then
  # Plan the warped and noisy copies of the training speech.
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
  # One length-normalised i-vector per splice: 10 s of speech, every 5 s.
  ivec extract "${options[@]}"
fi

if [ "$stage" -le 6 ] && [ "$stop_stage" -ge 6 ]; then
  # G-PLDA, calibration and severity. Writes model.h5.
  ivec train-plda "${options[@]}"
fi

if [ "$stage" -le 7 ] && [ "$stop_stage" -ge 7 ]; then
  # Sum the log-likelihoods per session. Writes the results and the report.
  ivec score "${options[@]}"
fi
