#!/usr/bin/env bash
# Print the path of a nats-server, 2.10.27 or later, for the tests and benchmarks.
#
#   scripts/nats-server.sh          NATS_SERVER, else the one on PATH, else Debian forky's
#   scripts/nats-server.sh trixie   that Debian suite's build (trixie has 2.10, forky 2.15)
#
# A Debian build is unpacked under .cache/ with private apt state: nothing is installed.
set -euo pipefail

new_enough() {
  local version
  version=$("$1" --version 2>/dev/null | grep -oE '[0-9]+\.[0-9]+\.[0-9]+') || return 1
  printf '2.10.27\n%s\n' "$version" | sort -CV
}

if [ $# -eq 0 ]; then
  if [ -n "${NATS_SERVER:-}" ] && ! new_enough "$NATS_SERVER"; then
    echo "NATS_SERVER ($NATS_SERVER) is not a nats-server 2.10.27 or later; looking for another." >&2
  fi
  for candidate in "${NATS_SERVER:-}" "$(command -v nats-server || true)"; do
    if [ -n "$candidate" ] && new_enough "$candidate"; then echo "$candidate"; exit; fi
  done
fi

suite=${1:-forky}
folder="$(cd "$(dirname "$0")/.." && pwd)/.cache/nats/$suite"
unpacked() { find "$folder/root" -type f -name nats-server -perm -u+x 2>/dev/null | head -n 1 || true; }

if [ -z "$(unpacked)" ]; then
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 2>/dev/null | grep -E '/debian/?$' | sed -n 1p) || {
    echo "No nats-server 2.10.27 or later, and no Debian mirror to unpack one from." >&2
    echo "Install one (https://docs.nats.io/running-a-nats-service/introduction/installation) or set NATS_SERVER." >&2
    exit 1
  }
  mkdir -p "$folder"/{lists/partial,cache/archives/partial,parts}
  keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  echo "deb [signed-by=$keyring] $mirror $suite main" > "$folder/sources.list"
  apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/sources.list" -o "Dir::Etc::SourceParts=$folder/parts"
       -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder/cache" -o "APT::Sandbox::User=$(id -un)")
  (cd "$folder" && "${apt[@]}" update && "${apt[@]}" download "nats-server/$suite" && dpkg -x nats-server_*.deb partial) >&2
  rm -rf "$folder/root" && mv "$folder/partial" "$folder/root"  # an interrupted run leaves no half binary
  rm -rf "$folder"/{lists,cache,parts,sources.list} "$folder"/*.deb
fi

server=$(unpacked)
if ! new_enough "$server"; then
  echo "Debian $suite's nats-server does not run here, or is too old. Install one, or set NATS_SERVER." >&2
  exit 1
fi
echo "$server"
