#!/bin/sh
# Trains the built-in model. Usage: train.sh SPEECH MUSIC OTHER_SOUNDS [options of bl train]
set -eu
speech=$1 music=$2 sounds=$3
shift 3

# A source that is named several times is drawn that much more often.
bl train "$(dirname "$0")/scene.yaml" --arch steered --seed 1 \
    --signals "$speech" --signals "$speech" --signals "$speech" --signals "$speech" --signals "$speech" \
    --signals "$speech" --signals "$speech" --signals "$speech" --signals "$speech" --signals "$speech" \
    --signals "$music" --signals "$music" --signals "$sounds" --signals noise --signals bsar \
    --snr=-5:28 --noise white --noise white --noise white --noise diffuse --noise coloured \
    --gain-error 1.5 --phase-error 3 "$@"
