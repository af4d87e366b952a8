#!/usr/bin/env bash
# Speaker verification with i-vectors and PLDA.
#
#   egs/verification/run.sh --corpus DIR --exp exp/verification
#
# DIR holds the Kaldi data directories train/ and dev/, and dev/trials. --help lists the options.
# With --embeddings, x-vectors or the like take the place of the i-vectors.
# `ivec` below is a function of utils/recipe.sh, which hands every stage to one Python process.
#
# Paths under Reads and Writes are in the experiment's folder, and store/NAME stands for store/NAME-DIGEST/.
# Sections are those of Nasir et al. (AVEC 2016), whose chain this shares with egs/daic/run.sh up to stage 6.
set -euo pipefail
task=verification
# shellcheck source=utils/recipe.sh
. "$(dirname "$(readlink -f "$0")")/../../utils/recipe.sh"

if [ "$stage" -le 0 ] && [ "$stop_stage" -ge 0 ]; then
  # Check the data directories and the trials. This stage is not in the paper.
  # Reads:  DIR/{train,dev}/, DIR/dev/trials
  # Writes: data/{train,dev}/, config.toml
  # Code:   read_corpus in ivec/corpus/discover.py
  ivec prepare "${options[@]}"
fi

if [ "$stage" -le 1 ] && [ "$stop_stage" -ge 1 ]; then
  # Plan copies of the training speech (section 4.5). There are none without --set augment.enabled=true.
  # Reads:  data/train/
  # Writes: augment/copies.csv
  # Code:   augment in ivec/systems/ivector.py
  ivec augment "${options[@]}"
fi

if [ "$stage" -le 2 ] && [ "$stop_stage" -ge 2 ]; then
  # 13 MFCCs with deltas and double deltas, of the speech that the VAD finds (section 4.5).
  # Reads:  data/{train,dev}/ and their audio
  # Writes: store/features
  # Code:   feature_pipeline in ivec/systems/ivector.py, run by compute_features in ivec/frontends/store.py
  ivec features "${options[@]}"
fi

if [ "$stage" -le 3 ] && [ "$stop_stage" -ge 3 ]; then
  # Train the GMM-UBM, without labels (section 4.5).
  # Reads:  store/features of train
  # Writes: store/ubm
  # Code:   train_ubm in ivec/systems/ivector.py
  ivec train-ubm "${options[@]}"
fi

if [ "$stage" -le 4 ] && [ "$stop_stage" -ge 4 ]; then
  # Align the frames to the UBM, and train T in M = m + T v (section 4.5, equation 2).
  # Reads:  store/features of train, store/ubm
  # Writes: store/alignment (frame posteriors), store/components (each Gaussian's moments), store/extractor (T)
  # Code:   align_frames, sum_components and train_extractor in ivec/systems/ivector.py
  ivec train-tv "${options[@]}"
fi

if [ "$stage" -le 5 ] && [ "$stop_stage" -ge 5 ]; then
  # An i-vector per utterance, and their normalisation (sections 4.5 and 6.3).
  # Reads:  store/{features,ubm,alignment,extractor}
  # Writes: store/{ivectors,normaliser}, and store/alignment of dev
  # Code:   extract_ivectors and train_normaliser in ivec/systems/ivector.py
  ivec extract "${options[@]}"
fi

if [ "$stage" -le 6 ] && [ "$stop_stage" -ge 6 ]; then
  # Train G-PLDA, with the training speakers as its classes (section 6.3). Calibrate its scores on held-out speakers.
  # Reads:  store/{ivectors,normaliser}, data/train/utt2spk
  # Writes: store/backend, model.h5. The model and results that it replaces move to previous/
  # Code:   train_backend in ivec/systems/ivector.py
  ivec train-plda "${options[@]}"
fi

if [ "$stage" -le 7 ] && [ "$stop_stage" -ge 7 ]; then
  # Score each trial by PLDA's log-likelihood ratio of one speaker against two. This takes the place of section 7.2.
  # Reads:  store/ivectors of dev, store/{normaliser,backend}, data/dev/trials
  # Writes: results/{scores,calibrated_scores}, the equal error rate, minDCF and Cllr in results/metrics.json,
  #         figures/, report.html
  # Code:   score_trials in ivec/systems/ivector_support/trials.py
  ivec score "${options[@]}"
fi
