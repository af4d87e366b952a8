"""What the SVMs and the forest share: a summary vector for each window, feature selection, and tuning."""
