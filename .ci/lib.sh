# shellcheck shell=bash
# What the checks share. Source it from the repository's root.

TOOLS="$PWD/target/ci"
SCRATCH="$(mktemp -d)"
mkdir -p "$TOOLS"

# Stops the script's background jobs and removes its scratch folder.
clean_up() {
    local job
    for job in $(jobs -p); do
        kill "$job" 2>/dev/null || true
    done
    wait
    rm -rf "$SCRATCH"
}
trap clean_up EXIT

# need_romdb: exports ROMDB, the path of a binary with every feature. Unless ROMDB is set, it builds the release binary.
need_romdb() {
    if [ -z "${ROMDB:-}" ]; then
        cargo build --locked --release --all-features
        ROMDB=target/release/romdb
    fi
    ROMDB="$(realpath "$ROMDB")"
    export ROMDB
}

# not_tested WHAT: says that this machine cannot test something. .ci/run repeats these lines at its end.
not_tested() {
    echo "NOT TESTED: $1" | tee -a "${NOT_TESTED_LOG:-/dev/null}"
}

# need_debian PROGRAM_OR_PATH PACKAGE...: installs the packages unless the program or path is there.
need_debian() {
    if command -v "$1" >/dev/null || [ -e "$1" ]; then
        return
    fi
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -o DPkg::Lock::Timeout=300 install -qq --no-install-recommends "${@:2}" >&2
}

# python_with PACKAGE...: prints the path of a Python that has the packages.
python_with() {
    [ -x "$TOOLS/python/bin/pip" ] || python3 -m venv "$TOOLS/python" >&2
    "$TOOLS/python/bin/pip" install --quiet --disable-pip-version-check "$@" >&2
    echo "$TOOLS/python/bin/python"
}

# passes COUNT CARGO_TEST_ARGUMENT...: runs tests, and fails unless COUNT of them pass. Cargo succeeds even when a
# filter matches no test.
passes() {
    cargo test --locked "${@:2}" | tee "$SCRATCH/log"
    grep -q "test result: ok. $1 passed" "$SCRATCH/log" || { echo "expected $1 tests to pass: ${*:2}" >&2; return 1; }
}
