# Odd things that happen to real pictures, none of which may get them flagged.
conditions:
  jpeg30: [square, shrink_px: 400, jpeg: 30]
  grey: [square, shrink_px: 400, grey, jpeg: 85]
  beauty: [square, shrink_px: 400, smooth: 60, jpeg: 85]
  letterboxed: [square, shrink_px: 400, letterbox: 0.2, jpeg: 85]
  round: [square, shrink_px: 400, round_mask, jpeg: 85]
  upscaled: [square, shrink_px: 400, shrink_px: 96, jpeg: 85, enlarge_px: 400, jpeg: 85]
