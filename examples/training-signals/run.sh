#!/usr/bin/env bash
# Reruns the experiments of Vargas et al.; docs/training-signals.md has the results.
# Usage: run.sh smoke|cpu|paper FOLDER TEST_SOUNDS MEASURED SPEECH [MORE_CORPORA...]
# TEST_SOUNDS has a folder for each class. MEASURED has recordings and a truth.csv, from a line of microphones 8 cm apart.
source "$(dirname "$0")/../recipe.sh"
sounds=() measured=$4 corpora=("${@:5}")
for folder in "$3"/*/; do sounds+=(--signals "$folder"); done

# Training takes $copies clips of $seconds from each response. A share of them gets as many passes, or $least steps.
case $scale in
    smoke) gan="--width 1 --batch 2 --steps 1" generated=4 records=20 copies=1 seconds=1 steps=1 least=1
        tests="--duration 0.02" shares=50 ;;
    cpu) gan="--width 8 --batch 16 --steps 600" generated=500 records=1036 copies=3 seconds=1 steps=1000 least=1000
        tests="--per-rir 20 --duration 0.1" shares=10 ;;
    paper) gan= generated=50000 records=1036 copies=27 seconds=2 steps=109375 least=1
        tests="--per-rir 100 --duration 2" shares="75 50 25 20 15 10 5 1" ;;
esac
frames="--window 0.016 --hop 0.0079375" # 256 samples, of which 129 overlap
sets=() thinned=()

noisy() { bl mix "${@:2:$#-3}" --seed 1 | bl augment --snr "$1" --seed 1 "${@: -2}"; }
learn() { # share, and the options of bl mix
    noisy 0:20 "$out/rirs.h5" --per-rir $copies --samples $((160 * seconds * $1)) "${@:2:$#-3}" -o - |
        bl train --arch phase-cnn --steps $((steps * $1 / 100 > least ? steps * $1 / 100 : least)) --seed 1 "${@: -2}"
}
experiment() { # name, share, and the options of bl mix
    step "$1.model.h5" learn "${@:2}"
    step "$1.h5" bl infer "$out/test.h5" --model "$out/$1.model.h5" $frames
    step "$1.measured.h5" bl infer "$out/measured.h5" --model "$out/$1.model.h5" $frames
}
compare() { experiment "$1" 100 "${@:2}"; sets+=("$out/$1"); }
thin() { for share in $shares; do experiment "$1-$share%" "$share" "${@:2}"; thinned+=("$out/$1-$share%.h5"); done; }

step rirs.h5 bl rir "$here/train.yaml" --records $records --seed 1
step test-rirs.h5 bl rir "$here/test.yaml" --seed 2
step test.h5 noisy 10,20,30,inf "$made" "${sounds[@]}" $tests
step measured.h5 bl import "$measured" --array "$here/line.csv" --channels 0,1,2,3 --rate 16000 --duration 0.256

compare noise --signals noise
for index in "${!corpora[@]}"; do
    corpus=${corpora[index]} name=$index-$(basename "$corpus")
    step "$name-gan.generator.h5" bl synth "$corpus" $gan --seed 1
    step "$name-gan" bl synth "$made" --count $generated --seed 1
    compare "$name" --signals "$corpus" --pauses keep
    compare "$name-vad" --signals "$corpus" --pauses vad
    compare "$name-gan" --signals "$out/$name-gan" --pauses keep
    if [ "$index" = 0 ]; then
        step "$name-bsar.generator.h5" bl synth "$corpus" --method bsar --seed 1
        step "$name-bsar" bl synth "$made" --count $generated --seed 1
        compare "$name-bsar" --signals "$made" --pauses keep
        compare "$name-blend" --signals "$corpus" --signals "$out/$name-gan" --pauses keep
        thin "$name-blend" --signals "$corpus" --signals "$out/$name-gan" --pauses keep
    else
        thin "$name" --signals "$corpus" --pauses keep
    fi
done
for method in gcc gcc-phat; do
    step $method.h5 bl baseline "$out/test.h5" --method $method --nfft 256 $frames
    step $method.measured.h5 bl baseline "$out/measured.h5" --method $method --nfft 256 $frames
    sets+=("$out/$method")
done

step overall.csv bl score "${sets[@]/%/.h5}" "${thinned[@]}" --classes 37
step sounds.csv bl score "${sets[@]/%/.h5}" --classes 37 --by corpus
step conditions.csv bl score "${sets[@]/%/.h5}" --classes 37 --by rt60 --by snr
step measured.csv bl score "${sets[@]/%/.measured.h5}" --classes 37
step noise.png bl plot "$out/noise.h5" --by corpus --by azimuth --by rt60 --by snr                 # Figure 1
step all.png bl plot "${sets[@]/%/.h5}" --classes 37 --by corpus --by azimuth --by rt60 --by method # Figures 2 to 4, 10
