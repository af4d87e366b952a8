#!/usr/bin/env bash
# Runs the tests; arguments go to pytest.
set -euo pipefail
extras="test"
# shellcheck source=utils/environment.sh
. "$(dirname "$(readlink -f "$0")")/../utils/environment.sh"
cd "$root"
exec "$python" -m pytest -q -n auto --maxprocesses 4 "$@"
