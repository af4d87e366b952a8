"""The numba kernels behind the models: SIMD, tiles and LAPACK."""
