"""Ways to run a cell over time.

`dispatch` chooses between `scan`, the reference, and the kernel in `cpu`, which is written with `llvm`. `compiling`,
`cache` and `varying` serve any compiled program.
"""
