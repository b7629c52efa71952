# Two people at a table, and a third who walks along it.
records: 1
seed: 1
room: {size: [7, 5, 2.8], rt60: 0.45}
array: {preset: uma8, position: [3.5, 2.2, 0.8]}
motion: {duration: 16, step: 0.2}
sources:
  - {azimuth: 200, elevation: 18, distance: 1.3, talk: 4, pause: 7}
  - {azimuth: 310, elevation: 15, distance: 1.5, start: 3, stop: 7}
  - {path: [[6, 3.6, 1.6], [1.5, 4, 1.6]], start: 6, stop: 13}
