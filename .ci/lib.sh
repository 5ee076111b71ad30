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
