# What sites and evaders do to a profile picture.
conditions:
  none: []
  downscale-jpeg: [square, shrink_px: [400, 200, 128], jpeg: [85, 60]]
  downscale-webp: [square, shrink_px: [400, 128], webp: 80]
  twice: [square, shrink_px: 400, jpeg: 85, shrink_px: 320, jpeg: [75, 50]]
  mirror: [square, shrink_px: 400, mirror, jpeg: 85]
  grey: [square, shrink_px: 400, grey, jpeg: 85]
  round: [square, shrink_px: 400, round_mask, jpeg: 85]
  screenshot: [square, shrink_px: 400, jpeg: 85, screenshot: 0.2]
  off-centre: [square, crop_off_centre: [0.1, 0.25], shrink_px: 400, jpeg: 85]
