auralist:
  max_length: 100
  prior: 0.0218
  topics: 16
deepfm:
  dropout: 0.158
  learning_rate: 0.0154
  weight_decay: 0.0314
  width: 32
din:
  dropout: 0.158
  learning_rate: 0.0154
  weight_decay: 0.0314
  width: 32
dpp:
  dropout: 0.158
  learning_rate: 0.0154
  weight_decay: 0.0314
  width: 32
hom_lin:
  dropout: 0.158
  learning_rate: 0.0154
  weight_decay: 0.0314
  width: 32
pnn:
  dropout: 0.442
  learning_rate: 0.0174
  weight_decay: 0.557
  width: 48
purs:
  dropout: 0.2
  learning_rate: 0.005
  weight_decay: 0.1
  width: 32
spr:
  learning_rate: 0.00766
  non_click_share: 9.15e-05
  weight_decay: 0.276
  width: 16
wide_deep:
  dropout: 0.0691
  learning_rate: 0.00417
  weight_decay: 0.019
  width: 48
