# What the papers' recipes share. Their first two arguments are a scale and a folder for the results.
set -euo pipefail
if [[ $# -lt 5 || ! $1 =~ ^(smoke|cpu|paper)$ ]]; then
    grep '^# Usage' "$0" >&2
    exit 2
fi
scale=$1 out=$2 here=$(dirname "$0")
mkdir -p "$out"

# step NAME COMMAND... has the command write NAME, unless that exists. bl gives a name only to a whole result.
step() {
    made=$out/$1
    if [ ! -e "$made" ]; then
        echo "making $made" >&2
        "${@:2}" -o "$made"
    fi
}
