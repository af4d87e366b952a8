"""The multitask attention network of Qureshi et al. (2019) as a system."""
