#!/bin/sh
# Trains the built-in model. Usage: train.sh SPEECH MUSIC OTHER_SOUNDS [options of bl train]
set -eu
speech=$1 music=$2 sounds=$3
shift 3

bl train "$(dirname "$0")/scene.yaml" --arch steered --seed 1 \
    --signals "$speech=10" --signals "$music=2" --signals "$sounds" --signals noise --signals bsar \
    --snr=-5,-3,-1,0,1,2,3,5,6,8,10,11,13,15,17,20,23,27,32,40,60 \
    --noise white --noise white --noise white --noise diffuse --noise coloured \
    --gain-error 1.5 --phase-error 3 "$@"
