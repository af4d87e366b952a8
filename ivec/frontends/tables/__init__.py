"""Front-ends on a corpus's tables of voice and face measurements."""
