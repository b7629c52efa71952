# A scene for bl rir. Lengths are metres, times seconds and angles degrees. Only room and array are required.
# A quantity is a number, {min, max} (drawn for each record) or {values: [...]} (taken in turn).
sample_rate: 16000
records: 200
# seed: 1

room:
  size: [6, 5, 3]             # or {min: [4, 4, 2.5], max: [10, 10, 4]}
  rt60: {min: 0.2, max: 0.6}  # 0 is a free field; or give absorption: 0.3

array:
  preset: uma8                # bl array lists them; or circle: {count: 6, radius: 0.04}, line: {count: 4, spacing: 0.08},
                              # mics: [[x, y, z], ...] or file: mics.csv
  position: [3, 2.4, 1.2]     # leave it out for a random one

sources:
  count: 1                    # or {min: 0, max: 3}, with separation: 30
  distance: {min: 1, max: 2}
  azimuth: {min: 0, max: 360} # counter-clockwise from the array's +x
  elevation: {min: -10, max: 20}
  # path: random              # a walk; motion: {duration: 10} says how long
