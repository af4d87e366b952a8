# shellcheck shell=bash
# Sourced by every script of the checkout. Sets $root and $python, a Python that has this checkout installed with the
# extras in $extras: the active one if it will do, else the checkout's .venv, which is set up when it is missing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)

# Compiling all of PyTorch's modules at the install would take a minute, so the tests' setup keeps only those it uses.
[ -z "${extras:-}" ] || unset PYTHONDONTWRITEBYTECODE

has_checkout() {
  "$1" "$root/utils/is_installed.py" "${extras:-}" 2>/dev/null
}

set_up_venv() {
  echo "Setting up $root/.venv; this happens once." >&2
  # .python-version names the newest Python that every dependency has a build for. pyenv reads it only in the checkout.
  local base=${PYTHON:-$(cd "$root" && "python$(<.python-version)" -c 'import sys; print(sys.executable)' 2>/dev/null)}
  "${base:=python3}" -c 'import sys; sys.exit(sys.version_info < (3, 14))' ||
    { echo "Error: ivec needs Python 3.14. Name one in the variable PYTHON." >&2 && exit 1; }
  "$root/.venv/bin/python" -c 'import sys, pip; sys.exit(sys.version_info < (3, 14))' 2>/dev/null ||
    "$base" -m venv --clear "$root/.venv"
  (cd "$root" && .venv/bin/python -m pip install --quiet ${extras:+--no-compile} -c constraints.txt -e ".${extras:+[$extras]}" >&2) ||
    { echo "Error: the install failed; see pip's message above. Offline, activate an environment that has ivec." >&2 && exit 1; }
}

python=$root/.venv/bin/python
if [ -n "${VIRTUAL_ENV:-}${CONDA_PREFIX:-}" ] && has_checkout python3; then
  python=python3
elif has_checkout "$python"; then
  :
elif has_checkout python3; then
  python=python3
else
  set_up_venv
fi
