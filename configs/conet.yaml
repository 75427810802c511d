# CoNet, the baseline in Barni et al. (2020): the three spatial planes alone.
#
#   ganscan train --config configs/conet.yaml --manifest labels.csv
#
# Give it pictures of one size and one file history in both classes, or it will learn those instead.
manifest: labels.csv
out: conet.ganscan
whole_picture: true
dev_one_in: 5

cooccurrence:
  network: paper  # 34 million parameters, for a GPU; `compact` trains on a CPU in minutes
  planes: 3
  history: untouched
  optimizer: sgd
  learning_rate: 0.01
  batch: 40
  epochs: 40
