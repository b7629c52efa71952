# 4 reverberation times × 9 directions, with the array where no training record had it.
sample_rate: 16000
records: 36
room:
  size: [6, 6, 2.5]
  rt60: {values: [0, 0.1, 0.2, 0.3]}
array:
  line: {count: 4, spacing: 0.08}
  position: [3.2, 2.2, 1.45]
sources:
  distance: 2
  azimuth: {values: [30, 45, 60, 75, 90, 105, 120, 135, 150]}
