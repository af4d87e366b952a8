# shellcheck shell=bash
# Sourced at the top of a recipe. Checks the options, locks the experiment, and gives the recipe $stage, $stop_stage,
# the command `ivec`, and $options to pass to it.

if [ -z "${IVEC_STAGE:-}" ]; then
  # shellcheck source=utils/environment.sh
  . "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
  # ivec reads the options, takes the lock, and starts the recipe again with the variables below.
  IVEC_PYTHON=$python exec "$python" -P -m ivec recipe "$0" ${task:+"--set=task=$task"} "$@"
fi

# shellcheck disable=SC2034  # the recipe reads them
stage=$IVEC_STAGE stop_stage=$IVEC_STOP_STAGE options=(--locked "$@")
unset IVEC_STAGE IVEC_STOP_STAGE

ivec() {
  "$IVEC_PYTHON" -P -m ivec "$@"
}
