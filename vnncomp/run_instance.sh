#!/bin/bash
# VNN-COMP runs this for each instance. MODEL is a file, or a list such as "[('f', 'a.onnx'), ('g', 'b.onnx')]".
# The category is not read: no setting depends on a benchmark.
set -euo pipefail

if [ $# -ne 6 ] || [ "$1" != v1 ]; then
    echo "usage: run_instance.sh v1 CATEGORY MODEL PROPERTY RESULT_FILE SECONDS" >&2
    exit 2
fi
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
PATH="$here/.venv/bin:$PATH"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

status=0
certify prove -o "$scratch/certificate.json" --result "$5" --timeout "$6" -- "$3" "$4" || status=$?
# The result file has the answer, so `unproven` (1) and `violated` (3) are no failure of this script.
case $status in
    0 | 1 | 3) exit 0 ;;
    *) exit "$status" ;;
esac
