# Stands in for the paper's laboratory, of which only the reverberation time is known.
sample_rate: 44100
room: {size: [7, 10, 3.7], rt60: 0.2, method: lehmann, reflection: negative}
array:
  circle: {count: 6, radius: 0.04, center: true}
  position: [4, 6, 1.5]
sources:
  distance: {min: 1.5, max: 2.5}
  elevation: {min: -7, max: 7}
simulation: {fractional_delay: lagrange}
