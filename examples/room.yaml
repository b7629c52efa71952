# A classroom with a seven-microphone disc, small enough to train on in minutes.
sample_rate: 16000
records: 2000
room:
  size: [7, 10, 3.7]
  rt60: 0.5
array:
  circle: {count: 6, radius: 0.04, center: true}
  position: [4, 6, 1.5]
sources:
  distance: {min: 1.5, max: 2.5}
  elevation: {min: -7, max: 7}
  azimuth: {min: 0, max: 360}
