# Tables III and IV in Barni et al. (2020): JPEG alone, and after each of three operations.
conditions:
  none: []
  jpeg: [jpeg: &qualities [73, 75, 77, 80, 83, 85, 87, 90, 93, 95, 97]]
  median: [median: 3, jpeg: *qualities]
  resize: [resize: 0.9, jpeg: *qualities]
  noise: [noise: 2, jpeg: *qualities]
