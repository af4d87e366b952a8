"""The multitask attention network of Qureshi et al. (2019), on arrays.

`options`, `sequences` and `parts` import without PyTorch; the other modules need it.
"""
