#!/bin/bash
# VNN-COMP runs this once. It installs Outward into a virtual environment beside this script.
set -euo pipefail

if [ "${1:-}" != v1 ]; then
    echo "usage: install_tool.sh v1" >&2
    exit 2
fi
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
"${PYTHON:-python3}" -m venv "$here/.venv"
"$here/.venv/bin/python" -m pip install "$(dirname "$here")[train]"
