#!/usr/bin/env bash
# Builds a release for this machine's architecture into DIRECTORY, which must be new or empty.
#
#   release.sh DIRECTORY [REPOSITORY]
#
#   flotilla-VERSION-linux-ARCH.tar.gz      the static binary, and the licence
#   flotilla-VERSION-linux-ARCH-image.tar   the image REPOSITORY:vVERSION (default localhost/flotilla)
#   flotilla-VERSION.tgz, m3db-operator-VERSION.tgz   the charts
#   SHA256SUMS
#
# It publishes nothing. The image is made by running the binary, so each architecture needs a machine of its own.
# Needs cargo, helm, readelf, GNU tar, and the static library of glibc 2.34 or later. RELEASE_PROFILE names the Cargo
# profile (default release).
#
# glibc is linked in, so the binary needs no library where it runs. That bears on how it looks names up:
# - /etc/hosts and DNS work, since glibc has had both built in since 2.34. An older one would load them from the
#   machine that it runs on, and find none in the image, so this script refuses it.
# - Any other source on the `hosts:` line of /etc/nsswitch.conf, such as mdns, resolve or sss, is a shared library of
#   that machine. Loading one is safe only if it has the glibc of the build; with another it may fail or crash.
#   On such a machine, build with plain `cargo build --release`. The image lists only files and dns.
# - A fix to glibc reaches users only with a new release.
set -euo pipefail

fail() {
  echo "release: $*" >&2
  exit 1
}

output=$(realpath -m "${1:?usage: $0 DIRECTORY [REPOSITORY]}")
repository=${2:-localhost/flotilla}
profile=${RELEASE_PROFILE:-release}
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# All that can be refused is refused before the long build.
for program in cargo rustc helm readelf; do
  command -v "$program" >/dev/null || fail "$program is not installed"
done
[[ ! -e $output || -z $(ls -A "$output") ]] || fail "$output is not empty; name a new directory"
target=$(rustc --print host-tuple)
case $target in
  x86_64-unknown-linux-gnu) architecture=amd64 ;;
  aarch64-unknown-linux-gnu) architecture=arm64 ;;
  *) fail "a release is built on Linux with glibc, on amd64 or arm64, and this is $target" ;;
esac
glibc=$(getconf GNU_LIBC_VERSION)
printf '%s\n' "glibc 2.34" "$glibc" | sort --version-sort --check=quiet ||
  fail "a static $glibc cannot look names up by itself; build where there is 2.34 or later"
version=$(cargo pkgid --package flotilla)
version=${version##*[#@]}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/release" "$work/archive"
for chart in charts/*/; do
  helm package "$chart" --version "$version" --app-version "$version" --destination "$work/release" >/dev/null
done

# With --target, the flag spares procedural macros, which cannot be static.
RUSTFLAGS="${RUSTFLAGS:-} -C target-feature=+crt-static" \
  cargo build --locked --profile "$profile" --target "$target" --package flotilla
[[ $profile == dev ]] && folder=debug || folder=$profile
binary=${CARGO_TARGET_DIR:-target}/$target/$folder/flotilla
segments=$(readelf --program-headers "$binary")
[[ $segments != *INTERP* ]] || fail "$binary is not static; is CARGO_ENCODED_RUSTFLAGS set?"

name=flotilla-$version-linux-$architecture
install -m 755 "$binary" "$work/archive/flotilla"
install -m 644 LICENSE "$work/archive/LICENSE"
tar --create --directory "$work/archive" --owner 0 --group 0 --numeric-owner --mtime @0 LICENSE flotilla |
  gzip --no-name >"$work/release/$name.tar.gz"
"$binary" image --tag "$repository:v$version" --output "$work/release/$name-image.tar" >/dev/null

(cd "$work/release" && sha256sum -- * >"$work/SHA256SUMS")
mkdir -p "$output"
mv "$work/release"/* "$work/SHA256SUMS" "$output"
cat "$output/SHA256SUMS"
