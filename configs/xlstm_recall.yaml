# Question: does a matrix memory recall more key-value pairs than a scalar one? Beck et al. (2024), "xLSTM".
# Command:  lstm-research sweep --config=xlstm_recall --workdir=runs/recall
# Cost:     160 runs, 40 minutes on one core.
title: Associative recall in 64 steps
task: {name: mqar, length: 64, eval_examples: 256}
params: 30000
model: {layers: 2}
train:
  steps: 5000
  batch_size: 16
  optimizer: adamw
  weight_decay: 0.1
  beta2: 0.99
  warmup: 0.1
  schedule: cosine
models: # The blocks embed their tokens, so the bare LSTM does too.
  LSTM: {name: lstm, forget_bias: 0, embedding: 32}
  LSTM in a block: {name: lstm, forget_bias: 0, block: residual}
  sLSTM: {name: slstm, heads: 1}
  mLSTM: {name: mlstm, heads: 1}
  xLSTM[1:1]: {name: xlstm, heads: 1}
  Transformer: {name: transformer, heads: 1}
  mLSTM, no convolution: {name: mlstm, heads: 1, conv: 0}
  sLSTM, no convolution: {name: slstm, heads: 1, conv: 0}
grid: {task.pairs: [4, 16]}
search: # Four Sobol points take each of four choices once.
  trials: 4
  sampler: sobol
  space:
    train.lr: {choice: [1e-3, 3e-3, 1e-2, 3e-2]}
seeds: 6
