# What the built-in model learns from: a new array for every batch, and a new room for every record.
sample_rate: 16000
room:
  - &office
    size: {min: [3, 3, 2.3], max: [8, 8, 3.5]}
    rt60: {min: 0.15, max: 0.8}
    method: eyring
  - *office
  - <<: *office
    size: {min: [5, 5, 2.6], max: [12, 12, 4.5]}
    rt60: {min: 0.2, max: 0.9}
  - <<: *office
    size: {min: [5, 5, 2.6], max: [12, 12, 4.5]}
    rt60: {min: 0.2, max: 0.5}
  - <<: *office
    size: {min: [4, 4, 3], max: [18, 12, 7]}
    rt60: {min: 0.4, max: 1.6}
  - {size: {min: [3, 3, 2.5], max: [15, 15, 6]}, absorption: {min: 0.5, max: 1}}
array:
  random:
    count: {values: [2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 5, 5, 5, 6, 6, 7, 7, 7, 7, 7, 8, 8, 8, 10, 12, 16]}
    aperture: {min: 0.03, max: 0.5}
    shapes: [line, line, ring, ring, ring, ring, flat, flat, solid, solid]
  margin: 0.3
  heading: {min: 0, max: 360}
  position_error: 0.0004
sources:
  count: {values: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4]}
  separation: 15
  level: {min: -4, max: 4}
  distance: {min: 0.5, max: 4}
  azimuth: {min: 0, max: 360}
  # Mostly near the horizon, and now and then anywhere. The list is long so that it stands for a smooth spread.
  elevation:
    values: [0, 0, 0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6, 7, -7, 8, 9, -9, 10, 11, -12, 13, 15, -15, 17, 19, -20,
             21, 24, -26, 27, 30, 33, -35, 37, 41, 45, -48, 50, 56, 63, -66, 71, 78, 85]
  margin: 0.2
simulation:
  duration: 0.6
  image_budget: 40000
