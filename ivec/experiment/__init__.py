"""The experiment folder, its settings, and running its stages."""
