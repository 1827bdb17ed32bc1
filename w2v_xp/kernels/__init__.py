"""The fused training step: the layers' forward pass, backward pass and SGD update in one loop.

`shared` is the kernel's only source, written against `shared.target.Ops`: start reading at
`shared.step`. `cpu` and `gpu` each implement those operations, compile the source and launch it.
"""
