#!/usr/bin/env bash
# Reruns the experiments of the BeamLearning paper; docs/beamlearning.md has the results.
# Usage: run.sh smoke|cpu|paper FOLDER TEST_SPEECH TEST_DOGS TRAINING_AUDIO...
source "$(dirname "$0")/../recipe.sh"
speech=$3 dogs=$4 training=()
for audio in "${@:5}"; do training+=(--signals "$audio"); done

# $main trains the regression, and $more each further network. With $init, those start from the regression.
case $scale in
    smoke) rooms=20 tests=6 screened=1 framings=steady counts=8 floors=5 size=small snr=5:inf init=yes
        main="--steps 1" onset=$main more=$main free=$main ;;
    cpu) rooms=16000 tests=3600 screened=30 framings="steady onset" counts="8 16 32 64 128" floors="5 25 inf"
        size=medium snr=-2:25 init=yes main="--steps 20000" onset="--steps 2500" more="--steps 200" free="--steps 500" ;;
    paper) rooms=48000 tests=3600 screened=3600 framings="steady onset" counts="8 16 32 64 128" floors="5 25 inf"
        size=paper snr=5:inf init= main="--steps 57600" onset=$main more=$main free=$main ;;
esac
levels=-1,2,5,10,15,20
settings="--band 100:4000 --nfft 1024 --search horizon"

clips() { bl rir "$here/$1.yaml" --records "$2" --seed 1 | bl mix --seed 1 "${@:3}"; }
frames() { # scene, records, signals, cut, levels
    bl rir "$here/$1.yaml" --records "$2" --seed 2 | bl mix --signals "$3" --samples 1024 $4 --seed 2 |
        bl augment --snr="$5" --seed 2 "${@:6}"
}
compare() { # test set, models
    local set=$1 model method files=()
    for model in "${@:2}"; do
        step "$set.$model.h5" bl infer "$out/$set.h5" --model "$out/$model.h5"; files+=("$made")
    done
    for method in srp-phat music normmusic; do
        step "$set.$method.h5" bl baseline "$out/$set.h5" --method $method $settings; files+=("$made")
    done
    step "$set.csv" bl score "${files[@]}" --by snr --bootstrap 1000
    step "$set.png" bl plot "${files[@]}" --by snr
}
classes() { # Tables I and II, for the clips $1.train.h5 and $1.20dB.h5
    local count files=()
    for count in $counts; do
        step "$1.$count.h5" bl train "$out/$1.train.h5" --classes "$count" --snr 20:inf --size $size $more --seed 1 \
            ${init:+--init "$out/$1.h5"}
        step "$1.20dB.$count.h5" bl infer "$out/$1.20dB.h5" --model "$out/$1.$count.h5"; files+=("$made")
    done
    step "$1.classes.csv" bl score "${files[@]}" --bootstrap 1000
}

for framing in $framings; do
    if [ $framing = steady ]; then cut= length="--samples 8192" effort=$main
    else cut=--onset length="--samples 1024 --per-rir 4" effort=$onset; fi
    step $framing.train.h5 clips room1 $rooms "${training[@]}" $length $cut
    step $framing.h5 bl train "$made" --size $size --snr=$snr $effort --seed 1
    step $framing.room1.h5 frames room1 $tests "$speech" "$cut" $levels; compare $framing.room1 $framing # Table III
    step $framing.room2.h5 frames room2 $tests "$speech" "$cut" $levels; compare $framing.room2 $framing # Table IV
    step $framing.dogs.h5 frames room1 $tests "$dogs" "$cut" 5,15; compare $framing.dogs $framing        # Table V
    step $framing.20dB.h5 frames room1 $tests "$speech" "$cut" 20; classes $framing
    step $framing.quiet.h5 bl train "$out/$framing.train.h5" --snr 20:inf --size $size $more --seed 1 \
        ${init:+--init "$out/$framing.h5"}
    step $framing.20dB.quiet.h5 bl infer "$out/$framing.20dB.h5" --model "$made"
    step $framing.polar.png bl plot "$made" --kind polar                                   # Figure 6
done
step filters.png bl plot "$out/steady.quiet.h5" --layers 1,4,6                             # Figure 4
step classes.png bl plot "$out/steady.8.h5" "$out/steady.20dB.h5"                          # Figure 5

step tones.train.h5 clips lab $((rooms / 2)) --signals tones --samples 2048
step tones.h5 bl train "$made" --size $size --snr 20:inf $more --seed 1
step tones.20dB.h5 frames lab $tests tones "" 20; classes tones

step free.train.h5 clips free $((rooms / 2)) "${training[@]}" --samples 4096               # Figure 7
for floor in $floors; do
    step from$floor.h5 bl train "$out/free.train.h5" --snr "${floor/%5/5:inf}" --size $size $free --seed 1
done
step free.h5 frames free $tests "$speech" "" $levels,30,40; compare free $(printf 'from%s ' $floors)

step screening.h5 frames room1 $screened "$speech" "" 10
for method in srp-phat music cssm waves tops frida; do
    step screening.$method.h5 bl baseline "$out/screening.h5" --method $method $settings
done
step screening.csv bl score "$out"/screening.*.h5

TIMEFORMAT="%R s for $tests frames"                                                        # Table VI
echo BeamLearning >&2; time bl infer "$out/steady.20dB.h5" --model "$out/steady.h5" >/dev/null
for method in srp-phat music; do
    echo $method >&2; time bl baseline "$out/steady.20dB.h5" --method $method $settings >/dev/null
done
