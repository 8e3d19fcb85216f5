# shellcheck shell=bash
# What scripts/test and .ci/run share.

if ! command -v cargo >/dev/null; then
    PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
fi

# For rustc's allocator. Huge pages take about 6% off a build.
export MALLOC_CONF=${MALLOC_CONF:-thp:always,metadata_thp:always}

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
    [[ -n ${GRIDLANE_APT_UPDATED:-} ]] || "${apt[@]}" update
    export GRIDLANE_APT_UPDATED=1
    if ! "${apt[@]}" install --yes --no-install-recommends "$@"; then
        echo "error: please install $what" >&2
        exit 1
    fi
}

# What gridlane-mpi needs: an MPI library with its launcher, and libclang for the bindings.
install_mpi() {
    if ! command -v mpicc >/dev/null || ! command -v mpirun >/dev/null; then
        install_packages "Open MPI or MPICH" libopenmpi-dev openmpi-bin
    fi
    if [[ -z ${LIBCLANG_PATH:-} && $OSTYPE == linux* ]] &&
        ! compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null &&
        ! compgen -G '/usr/lib*/libclang.so' >/dev/null; then
        install_packages "libclang (or set LIBCLANG_PATH)" libclang-dev
    fi
}

# use_rust_for TARGET...: from now on, `cargo` has these targets. They come from rustup, or else with
# a toolchain from conda-forge, which builds in a folder of its own.
use_rust_for() {
    rustup target add "$@" 2>/dev/null && return
    local rust=1.96.0 folder=${CARGO_TARGET_DIR:-$PWD/target}/cross target
    if ! command -v micromamba >/dev/null; then
        echo "error: please add these targets to your Rust, or install micromamba: $*" >&2
        exit 1
    fi
    for target in "$@"; do
        [[ ! -d $folder/rust/lib/rustlib/$target ]] || continue
        step "Installing Rust $rust for $target"
        local verb=install
        [[ -d $folder/rust/conda-meta ]] || verb=create
        micromamba $verb --quiet --yes --prefix "$folder/rust" --override-channels -c conda-forge \
            rust=$rust "rust-std-$target=$rust"
    done
    export PATH=$folder/rust/bin:$PATH CARGO_TARGET_DIR=$folder
}

# bindgen MODULE FOLDER NAME: writes a WebAssembly module and its JavaScript to the folder, unless they are there.
bindgen() {
    [[ ! $2/$3_bg.wasm -nt $1 ]] || return 0
    cargo run --quiet --locked --manifest-path tools/bindgen/Cargo.toml --target-dir "${CARGO_TARGET_DIR:-target}/bindgen" -- "$@"
}
