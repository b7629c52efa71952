# The room and array of the BeamLearning paper, which has 48,000 records (30 GB).
sample_rate: 44100
records: 1000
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
