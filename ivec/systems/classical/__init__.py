"""Systems of summaries and a scikit-learn model: the SVMs and the forest."""
