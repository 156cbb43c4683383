#!/bin/bash
# VNN-COMP runs this before each instance, off the clock. Outward needs no preparation, and leaves no process behind.
set -euo pipefail

if [ $# -ne 4 ] || [ "$1" != v1 ]; then
    echo "usage: prepare_instance.sh v1 CATEGORY MODEL PROPERTY" >&2
    exit 2
fi
