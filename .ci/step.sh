# shellcheck shell=bash
# Runs a command under a heading, and says how long it took.
step() {
    printf '\n==> %s\n' "$*"
    local start=$SECONDS
    "$@"
    printf '==> passed in %d s\n' $((SECONDS - start))
}
