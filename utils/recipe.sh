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
read -r ivec_commands ivec_statuses <<<"$IVEC_PIPES"
unset IVEC_STAGE IVEC_STOP_STAGE IVEC_PIPES
exec 198>&1 199>&2
ivec_environment=$(export -p)

# A stage runs in the Python process that started this script, which saves its start-up. A command gets a process of its
# own if it is no stage, runs in a subshell, has its output redirected, or has another folder or environment.
ivec() {
  local length status
  if [[ $1 =~ ^(prepare|augment|features|train-ubm|train-tv|extract|train-plda|score)$ ]] &&
    [ "$BASH_SUBSHELL" -eq 0 ] && [ "$(export -p)" = "$ivec_environment" ] &&
    [ /dev/fd/1 -ef /dev/fd/198 ] && [ /dev/fd/2 -ef /dev/fd/199 ]; then
    length=$(printf '%s\0' "$@" | wc -c)
    { echo "$length" && printf '%s\0' "$@"; } >&"$ivec_commands"
    read -r status <&"$ivec_statuses" || return
    return "$status"
  fi
  "$IVEC_PYTHON" -P -m ivec "$@"
}
