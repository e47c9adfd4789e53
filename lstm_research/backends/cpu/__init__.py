"""The fused CPU back end: a cell's equations, compiled with its matmuls into one call for a whole sequence.

`layout` sizes the buffers for a `machine`. `forward` and `backward` write the two kernels in LLVM IR, with the
addresses that `kernel` gives them. `abi` wraps a kernel as a handler for XLA, and `targets` compiles, caches and
registers it. `call` makes the pair one differentiable JAX function, and `stepper` calls the forward kernel from Python
directly. docs/kernel.md draws the buffers.
"""
