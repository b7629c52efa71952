# The unseen room. The paper does not say where its array stands.
sample_rate: 44100
room: {size: [5, 5, 4], rt60: 0.5, method: lehmann, reflection: negative}
array:
  circle: {count: 6, radius: 0.04, center: true}
  position: [2.6, 2.4, 1.5]
sources:
  distance: {min: 1.5, max: 2.5}
  elevation: {min: -7, max: 7}
simulation: {fractional_delay: lagrange}
