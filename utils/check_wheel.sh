#!/usr/bin/env bash
# Builds the wheel, installs it outside the checkout, and runs the demo from there, as a user without a checkout would.
set -euo pipefail
# shellcheck source=utils/environment.sh
. "$(dirname "$(readlink -f "$0")")/environment.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

# The wheel is built from a copy, since build/ and *.egg-info/ in the checkout could supply what pyproject.toml omits.
mkdir source
cp -r "$root"/{ivec,pyproject.toml,README.md,LICENSE} source
"$python" -m pip wheel --quiet --no-deps --wheel-dir dist ./source
"$python" -m venv --without-pip venv
"$python" -m pip --python venv/bin/python install --quiet --no-deps --no-compile dist/ivec-*.whl
site=$(venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
diff --recursive --exclude=__pycache__ source/ivec "$site/ivec" ||
  { echo "Error: the wheel lacks the files above. Add them to package-data in pyproject.toml." >&2 && exit 1; }

# This lends the dependencies that are installed already. Python reads no .pth file in a folder that is added in this
# way, so the editable install of the checkout stays out of sight.
"$python" -c 'import numpy, pathlib; print(pathlib.Path(numpy.__file__).parents[1])' >"$site/dependencies.pth"

venv/bin/ivec run --exp exp >demo.log 2>&1 || { cat demo.log >&2 && exit 1; }
sessions=(exp/demo-corpus/*_P)
venv/bin/score-session --model exp/model.h5 "${sessions[0]}"
echo "The installed wheel runs the demo."
