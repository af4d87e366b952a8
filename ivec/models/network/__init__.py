"""The multitask attention network of Qureshi et al. (2019), on arrays.

Read `layers` for the architecture, `training` for what is trained in which order, and `learning` for the training
loop. `options`, `sequences` and `parts` import without PyTorch; the other modules need it.
"""
