# JPEG-aware Cross-CoNet, as in Barni et al. (2020): each draw of a picture gets one of five qualities.
#
#   ganscan train --config configs/cross-conet-jpeg.yaml --manifest labels.csv
#
# Give it pictures of one size and one file history in both classes, or it will learn those instead.
manifest: labels.csv
out: cross-conet-jpeg.ganscan
whole_picture: true
dev_one_in: 5

cooccurrence:
  network: paper  # 34 million parameters, for a GPU; `compact` trains on a CPU in minutes
  planes: 6
  history: [75, 80, 85, 90, 95]
  optimizer: sgd
  learning_rate: 0.01
  batch: 40
  epochs: 40
