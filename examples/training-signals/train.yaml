# 2 rooms × 7 positions × 37 directions × 2 distances. The paper gives neither the rooms' sizes nor the positions.
sample_rate: 16000
records: 1036
room:
  - {size: [6, 6, 2.5], rt60: 0.3}
  - {size: [5, 5, 2.5], rt60: 0.2}
array:
  line: {count: 4, spacing: 0.08}
  position:
    values: [[2.5, 2.5, 1.5], [2.2, 0.6, 1.2], [2.8, 1, 1.6], [2.3, 1.5, 1], [2.7, 2, 1.3], [2.4, 2.8, 1.7], [2.6, 1.3, 1.4]]
sources:
  distance: {values: [1, 2]}
  azimuth:
    values: [0, 5, 10, 15, 20, 25, 30, 35, 40, 45, 50, 55, 60, 65, 70, 75, 80, 85, 90, 95, 100, 105, 110, 115, 120, 125,
             130, 135, 140, 145, 150, 155, 160, 165, 170, 175, 180]
