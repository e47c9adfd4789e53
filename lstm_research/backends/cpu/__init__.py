"""The fused CPU back end: a cell's equations, compiled with its matrix products into one call for a whole sequence.

`graph` traces the equations, `layout` places the buffers, `forward` and `backward` write the two kernels through
`emitter`, `machine` compiles them, `ffi` hands them to XLA, and `call` makes them one differentiable JAX function.
"""
