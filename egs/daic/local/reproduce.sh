#!/usr/bin/env bash
# Runs every row of the two papers' tables that the corpus allows, and prints each beside the published figure.
#
#   egs/daic/local/reproduce.sh --corpus DAIC-WOZ --exp exp/reproduce [--table 3]...
#
# rows.toml has the settings of each row. --help lists the options.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=utils/environment.sh
. "$here/../../../utils/environment.sh"
exec "$python" -P -m ivec reproduce "$here/rows.toml" "$@"
