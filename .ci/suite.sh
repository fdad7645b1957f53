# shellcheck shell=bash
# Sourced by each script in .ci/suites, which then runs in the repository's root and stops at the
# first error. It provides the functions below, and:
#
#   PENSTOCK_BIN  the daemon: a debug build of this tree, unless the caller names another
#   TOOLS         a directory under target/ for what suites install, kept between runs
#   SCRATCH       an empty directory, removed when the suite ends
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

REPOSITORY=$PWD
TARGET=$(realpath -m "${CARGO_TARGET_DIR:-target}")
TOOLS=$TARGET/ci
SCRATCH=$(mktemp -d)
mkdir -p "$TOOLS"

# Background jobs, the daemon among them, end with the suite.
end_suite() {
    local status=$? job
    for job in $(jobs -pr); do
        kill -KILL "$job" || true
    done
    wait 2>/dev/null
    if ((status != 0)) && [[ -f $SCRATCH/penstock.log ]]; then
        tail -n 40 "$SCRATCH/penstock.log" >&2
    fi
    rm -rf "$SCRATCH"
}
trap end_suite EXIT

if [[ -z ${PENSTOCK_BIN:-} ]]; then
    cargo build --locked --quiet --workspace --bin penstock
    export PENSTOCK_BIN=$TARGET/debug/penstock
fi

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# conda_install SPEC: installs a conda-forge package and puts its programs on the PATH.
conda_install() {
    local prefix=$TOOLS/conda/${1//[^[:alnum:].-]/-}
    if [[ ! -f $prefix/.installed ]]; then
        rm -rf "$prefix"
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$1"
        touch "$prefix/.installed"
    fi
    PATH=$prefix/bin:$PATH
}

# Puts the reference Redis (redis-server, redis-cli, redis-benchmark) on the PATH.
redis_install() {
    conda_install redis-server=8.8
}

# apt_install PACKAGE...: installs the Debian packages that are missing. That takes root.
apt_install() {
    if ! dpkg --status "$@" &>/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
    fi
}

# pip_install NAME ARGUMENT...: installs into the virtual environment NAME, and puts it on the PATH.
pip_install() {
    local venv=$TOOLS/venv/$1
    [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
    PATH=$venv/bin:$PATH
}

# start_penstock [FLAG...]: serves $SCRATCH/data on a free loopback port, in the background, and
# sets PENSTOCK_PORT and PENSTOCK_PID. The log is $SCRATCH/penstock.log. The defaults are given
# through the environment, so that any FLAG overrides them.
# shellcheck disable=SC2120
start_penstock() {
    local log=$SCRATCH/penstock.log deadline=$((SECONDS + 30)) port=
    : >"$log"
    PENSTOCK_DIR=$SCRATCH/data PENSTOCK_PORT=0 PENSTOCK_METRICS_PORT=0 \
        env --unset PENSTOCK_BIN --unset PENSTOCK_TEST_SERVER "$PENSTOCK_BIN" "$@" &>>"$log" &
    PENSTOCK_PID=$!
    until [[ -n $port ]]; do
        kill -0 "$PENSTOCK_PID" || fail "the daemon did not start"
        ((SECONDS < deadline)) || fail "the daemon never became ready"
        sleep 0.05
        port=$(sed -n '/ready/s/.* address=127\.0\.0\.1:\([0-9]*\).*/\1/p' "$log")
    done
    export PENSTOCK_PORT=$port
}

# Stops the daemon with SIGTERM, and fails unless it exits with 0.
stop_penstock() {
    kill -TERM "$PENSTOCK_PID"
    wait "$PENSTOCK_PID" || fail "the daemon exited with $?"
}

# print_code_block LANGUAGE: prints the block of that language in docs/quick-start.md, with the daemon's port.
print_code_block() {
    sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{ /^\`\`\`/d; s/6379/$PENSTOCK_PORT/; p }" "$REPOSITORY/docs/quick-start.md"
}

# check_quick_start LANGUAGE COMMAND...: runs that block twice as COMMAND's input, and compares what it prints.
check_quick_start() {
    local output
    for _ in first repeated; do
        output=$(print_code_block "$1" | "${@:2}")
        [[ -n $output && $output == "$(print_code_block text)" ]] || fail "the $1 quick start printed: $output"
    done
}
