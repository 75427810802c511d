# Cross-CoNet as Barni et al. (2020) train it: three spatial and three cross-band planes.
#
#   ganscan train --config configs/cross-conet.yaml --manifest labels.csv
#
# Give it pictures of one size and one file history in both classes, or it will learn those instead.
manifest: labels.csv
out: cross-conet.ganscan
whole_picture: true
dev_one_in: 5

cooccurrence:
  network: paper  # 34 million parameters, for a GPU; `compact` trains on a CPU in minutes
  planes: 6
  history: untouched
  optimizer: sgd
  learning_rate: 0.01
  batch: 40
  epochs: 40
