#!/usr/bin/env bash
# Predicts depression, or any classes or number, from speech with i-vectors and G-PLDA (Nasir et al., 2016).
#
#   egs/daic/run.sh                                      a synthetic demo corpus
#   egs/daic/run.sh --corpus DAIC-WOZ --exp exp/daic     real interviews
#   egs/daic/run.sh --exp exp/daic --stage 4 --ivector-dim 200
#   egs/daic/run.sh --corpus sessions.csv --target age   any other study: classes or a number
#
# --help lists the options. A stage that is up to date does nothing, unless --stage asks for it. `ivec` below is a
# function of utils/recipe.sh, which hands every stage to one Python process.
#
# Paths under Reads and Writes are in the experiment's folder, and store/NAME stands for store/NAME-DIGEST/.
# Stages 1 to 7 are the seven steps of ivec/systems/ivector.py, which reads from top to bottom.
# docs/development.md follows a command from here to its function.
set -euo pipefail
# shellcheck source=utils/recipe.sh
. "$(dirname "$(readlink -f "$0")")/../../utils/recipe.sh"

if [ "$stage" -le 0 ] && [ "$stop_stage" -ge 0 ]; then
  # Find the participant's speech in each interview by its transcript (paper, sections 4.4 and 4.5), or else by
  # diarization. Then screen the recordings for copies and shared voices. The paper does neither.
  # Reads:  the corpus: audio, transcripts and labels
  # Writes: data/{train,dev,test}/, as Kaldi data directories, config.toml, diarization/, and
  #         store/{diarization,screening}
  # Code:   load_data in ivec/experiment/data.py, which calls read_corpus in ivec/corpus/discover.py, and attribute in
  #         ivec/experiment/diarizing.py; screen in ivec/screening/screen.py
  ivec prepare "${options[@]}"
fi

if [ "$stage" -le 1 ] && [ "$stop_stage" -ge 1 ]; then
  # Plan the warped and noisy copies of the training speech (section 4.5), and reverberant and compressed ones, which
  # go beyond the paper. Stage 2 makes them in memory.
  # Reads:  data/train/
  # Writes: augment/copies.csv
  # Code:   augment in ivec/systems/ivector.py
  ivec augment "${options[@]}"
fi

if [ "$stage" -le 2 ] && [ "$stop_stage" -ge 2 ]; then
  # 13 MFCCs with deltas and double deltas, of originals, copies and the short excerpts for calibration (section 4.5).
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
  # Align the frames to the UBM, and train T in M = m + T v on a sample of the splices (section 4.5, equation 2).
  # Reads:  store/features of train, store/ubm
  # Writes: store/alignment (frame posteriors), store/components (each Gaussian's moments), store/extractor (T)
  # Code:   align_frames, sum_components and train_extractor in ivec/systems/ivector.py
  ivec train-tv "${options[@]}"
fi

if [ "$stage" -le 5 ] && [ "$stop_stage" -ge 5 ]; then
  # An i-vector per splice, which is 10 s of speech every 5 s, and their normalisation (sections 4.5 and 6.3).
  # Reads:  store/{features,ubm,alignment,extractor}
  # Writes: store/{ivectors,normaliser}, and store/alignment of dev
  # Code:   extract_ivectors and train_normaliser in ivec/systems/ivector.py
  ivec extract "${options[@]}"
fi

if [ "$stage" -le 6 ] && [ "$stop_stage" -ge 6 ]; then
  # Train G-PLDA on the classes (section 6.3), and a ridge regression on any score. Then calibrate, which the paper
  # does not: each fold of speakers is scored by a T and a back end that are fitted, on a small sample, without them.
  # If stage 0 needed no diarizer, one is learned here from the training audio, for model.h5.
  # Reads:  store/{ivectors,normaliser}, the labels in data/train/, and for the folds what stage 4 reads
  # Writes: store/{backend,calibrator}, model.h5. The model and results that it replaces move to previous/
  # Code:   train_backend in ivec/systems/ivector.py, and train_calibrator in ivec/systems/calibration.py
  ivec train-plda "${options[@]}"
fi

if [ "$stage" -le 7 ] && [ "$stop_stage" -ge 7 ]; then
  # Sum the splices' log-likelihood ratios per session (section 7.2, equation 3), and evaluate (section 9).
  # Calibrator.apply in ivec/systems/calibrator.py turns the ratios' mean into the probability and the decision.
  # A study without a dev split is cross-validated here.
  # Reads:  store/ivectors of dev, the trained steps, the labels in data/dev/, and store/screening for the controls
  # Writes: results/, figures/, report.html
  # Code:   score_session in ivec/systems/ivector.py, and write_results in ivec/experiment/results.py
  ivec score "${options[@]}"
fi
