# The 22 rows of Table II in Barni et al. (2020). docs/sweeps.md lists the steps.
conditions:
  none: []
  median: [median: [3, 5]]
  noise: [noise: [0.5, 0.8, 2]]
  ahe: [clahe: 1.0]
  gamma: [gamma: [0.9, 0.8, 1.2]]
  blur: [blur: [3, 5]]
  resize: [resize: [0.9, 0.8, 0.5]]
  zoom: [resize: [1.1, 1.2, 1.9]]
  rotate: [rotate: [5, 10, 45]]
  crop: [crop: 0.859375]  # 880 of 1024
  blur-sharpen: [blur: 3, sharpen]
