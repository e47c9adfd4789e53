# Question: at 300,000 parameters and eight passes, does the LSTM or the GRU predict Shakespeare better?
# Command:  lstm-research sweep --config=shakespeare --workdir=runs/shakespeare
# Cost:     6 runs, ten minutes on one core.
title: Characters of tiny Shakespeare
task: {name: shakespeare, window: 100}
model: {dropout: 0.1}
train: {steps: 2500, lr: 1e-2, schedule: cosine}
models: {LSTM: lstm, GRU: gru}
params: 300000
seeds: 3
