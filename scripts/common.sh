# shellcheck shell=bash
# What scripts/test and .ci/run share.

if ! command -v cargo >/dev/null; then
    PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
fi

step() {
    printf '\n== %s (at %d s)\n' "$1" "$SECONDS" >&2
}

# install_packages WHAT DEBIAN_PACKAGE...
install_packages() {
    local what=$1 as_root=()
    shift
    if ! command -v apt-get >/dev/null; then
        echo "error: please install $what; on Debian that is: $*" >&2
        exit 1
    fi
    step "Installing $*"
    ((EUID == 0)) || as_root=(sudo)
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    "${apt[@]}" update
    if ! "${apt[@]}" install --yes --no-install-recommends "$@"; then
        echo "error: please install $what" >&2
        exit 1
    fi
}
