#!/usr/bin/env bash
# Simulates a room, trains BeamLearning in it, and compares methods on new 24 ms frames.
# Usage: demo.sh FOLDER [SIGNALS]. The default signals are speech-like and need no data.
set -euo pipefail
scene=$(cd "$(dirname "$0")" && pwd)/room.yaml
out=$1 signals=${2:-bsar}
mkdir -p "$out"

echo "Simulating..." >&2
bl rir "$scene" | bl mix --signals "$signals" --duration 0.5 -o "$out/data.h5"
bl rir "$scene" --records 500 | bl mix --signals "$signals" --samples 384 | bl augment --snr 0,5,10,20 -o "$out/test.h5"

echo "Training..." >&2
bl train "$out/data.h5" --task regression --max-time "${DEMO_SECONDS:-120}" -o "$out/model.h5"

echo "Localizing..." >&2
bl infer "$out/test.h5" --model "$out/model.h5" -o "$out/beamlearning.h5"
bl infer "$out/test.h5" -o "$out/builtin.h5"
for method in srp-phat music normmusic; do
    bl baseline "$out/test.h5" --method $method --search horizon -o "$out/$method.h5"
done
bl score "$out"/{beamlearning,builtin,srp-phat,music,normmusic}.h5 --by snr
