# The free field.
sample_rate: 44100
room: {rt60: 0}
array:
  circle: {count: 6, radius: 0.04, center: true}
  position: [4, 6, 1.5]
sources:
  distance: {min: 1.5, max: 2.5}
  elevation: {min: -7, max: 7}
simulation: {fractional_delay: lagrange}
