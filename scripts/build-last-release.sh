#!/usr/bin/env bash
# Builds the last release from this repository's history, for the tests of upgrades (FLOTILLA_TEST_RELEASED).
#
#   build-last-release.sh FILE
#
# Run it after `cargo test --workspace --no-run`, with the same environment. Then it compiles only Flotilla's own
# crates, and the dependencies whose version, features or profile have changed since. It works on a copy of the built
# ones: in one target directory, both versions of a crate would have the same file names.
set -euo pipefail

RELEASE=060a951

output=$(realpath -m "${1:?usage: $0 FILE}")
cd "$(dirname "${BASH_SOURCE[0]}")/.."
built=${CARGO_TARGET_DIR:-$PWD/target}/debug
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if ! git cat-file -e "$RELEASE^{commit}" 2>/dev/null; then
  echo "build-last-release: this clone lacks the commit $RELEASE; run git fetch --unshallow" >&2
  exit 1
fi
git archive "$RELEASE" | tar -x -C "$work"

for part in .fingerprint build deps; do
  [[ -d $built/$part ]] || continue
  mkdir -p "$work/target/debug/$part"
  find "$built/$part" -mindepth 1 -maxdepth 1 ! -name '*flotilla*' ! -name 'e2e-*' ! -name '*.o' \
    -exec cp -a --reflink=auto -t "$work/target/debug/$part" {} +
done

# There are no examples, but asking for them gives the dependencies the features that they have in a build for tests.
(cd "$work" && cargo build --locked --workspace --bins --examples --target-dir target)
install -D "$work/target/debug/flotilla" "$output"
