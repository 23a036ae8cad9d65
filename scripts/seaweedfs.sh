#!/usr/bin/env bash
# Print the path of SeaweedFS's `weed`, the S3 server that the tests run on loopback.
#
# It is WEED, else the one on PATH, else conda-forge's, which micromamba installs under .cache/.
set -euo pipefail

folder="$(cd "$(dirname "$0")/.." && pwd)/.cache/seaweedfs"
for candidate in "${WEED:-}" "$(command -v weed || true)" "$folder/weed"; do
  if [ -x "$candidate" ]; then echo "$candidate"; exit; fi
done

if ! command -v micromamba >/dev/null; then
  echo "No SeaweedFS, and no micromamba to install it with." >&2
  exit 1
fi
mkdir -p "$folder"
partial=$(mktemp -d "$folder/partial.XXXXXX")
trap 'rm -rf "$partial"' EXIT
timeout 90 micromamba create --yes --quiet --prefix "$partial/env" --override-channels \
  --channel conda-forge 'seaweedfs>=4.18' >&2
mv "$partial/env/bin/weed" "$folder/weed"  # an interrupted run leaves no half binary
echo "$folder/weed"
