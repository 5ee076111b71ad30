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

# need_romdb: exports ROMDB, the path of a binary with every feature. Unless ROMDB is set, it builds an optimised one.
need_romdb() {
    if [ -z "${ROMDB:-}" ]; then
        CARGO_BUILD_BUILD_DIR=target \
            cargo build --quiet --locked --all-features --config .ci/optimised.toml --target-dir "$TOOLS/optimised"
        ROMDB="$TOOLS/optimised/debug/romdb"
    fi
    ROMDB="$(realpath "$ROMDB")"
    export ROMDB
}

# builds_done: marks the end of a step's builds. .ci/run sets BUILD_ONLY to have just those done ahead of the step's turn.
builds_done() {
    [ -z "${BUILD_ONLY:-}" ] || exit 0
}

# not_tested WHAT: says that this machine cannot test something. .ci/run repeats these lines at its end.
not_tested() {
    echo "NOT TESTED: $1" | tee -a "${NOT_TESTED_LOG:-/dev/null}"
}

# installing COMMAND...: runs an installer once no other one is at work.
installing() {
    flock --close "$TOOLS/installing" "$@" >&2
}

# need_debian PROGRAM_OR_PATH PACKAGE...: installs the packages unless the program or path is there.
need_debian() {
    if command -v "$1" >/dev/null || [ -e "$1" ]; then
        return
    fi
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    installing "${as_root[@]}" apt-get update -qq
    installing "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -o DPkg::Lock::Timeout=300 install -qq --no-install-recommends "${@:2}"
}

# need_conda FOLDER PACKAGE...: installs conda-forge's packages in a new folder, unless that folder is there.
need_conda() {
    [ -d "$1/bin" ] || installing micromamba create --yes --quiet --prefix "$1" --override-channels -c conda-forge "${@:2}"
}

# need_crate NAME VERSION: installs a program from its crate, unless it is there. Such programs share their dependencies.
need_crate() {
    [ -x "$TOOLS/bin/$1" ] ||
        cargo install --quiet --locked --debug --config profile.dev.debug=false --root "$TOOLS" --target-dir "$TOOLS/crates" "$1@$2"
}

# python_with PACKAGE...: prints the path of a Python that has the packages.
python_with() {
    [ -x "$TOOLS/python/bin/pip" ] || installing python3 -m venv "$TOOLS/python"
    installing "$TOOLS/python/bin/pip" install --quiet --disable-pip-version-check "$@"
    echo "$TOOLS/python/bin/python"
}

# need_first_release: sets FIRST_RELEASE to a folder with the files of release 0.1. A shallow clone ends the step instead.
need_first_release() {
    local commit=84f1289
    if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
        builds_done
        not_tested "$(basename "$0"), because this checkout does not have the commit of the first release"
        exit
    fi
    FIRST_RELEASE="$TOOLS/first-release"
    if [ ! -e "$FIRST_RELEASE/Cargo.toml" ]; then
        mkdir "$SCRATCH/first-release"
        git archive "$commit" | tar -x -C "$SCRATCH/first-release"
        installing mv --no-target-directory --no-clobber "$SCRATCH/first-release" "$FIRST_RELEASE"
    fi
}

# need_rust_options: sets RUST_OPTIONS, with which rustc or rustdoc compiles a program against the libraries that the
# tests use. A crate of its own would have Cargo build them all again.
need_rust_options() {
    need_debian jq jq
    cargo test --quiet --locked --all-features --no-run --test manual --message-format json >"$SCRATCH/artifacts"
    # A library that a build script uses too is built twice. The build with more features is the tests'.
    mapfile -t RUST_OPTIONS < <(jq -rs 'map(select(.target.name | IN("romdb", "serde_json", "tempfile", "tokio"))
            | {name: .target.name, features, file: (.filenames[] | select(endswith(".rlib")))})
        | group_by(.name)[] | max_by(.features | length) | "--extern=\(.name)=\(.file)"' "$SCRATCH/artifacts")
    RUST_OPTIONS+=(--edition 2024 -L "dependency=$PWD/target/debug/deps")
}

# fenced LANGUAGE [NUMBER]: prints that block of the Markdown on stdin, or all its blocks in the language.
fenced() {
    awk -v fence='```'"$1" -v wanted="${2:-}" \
        '$0 == "```" { inside = 0 } inside { print } $0 == fence { inside = ++seen == wanted || !wanted }'
}

# passes COUNT CARGO_TEST_ARGUMENT...: runs tests, and fails unless COUNT of them pass. Cargo succeeds even when a
# filter matches no test.
passes() {
    cargo test --locked "${@:2}" | tee "$SCRATCH/log"
    grep -q "test result: ok. $1 passed" "$SCRATCH/log" || { echo "expected $1 tests to pass: ${*:2}" >&2; return 1; }
}
