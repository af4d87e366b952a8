"""Files: atomic writes, archives, HDF5, text tables and Kaldi's formats."""
