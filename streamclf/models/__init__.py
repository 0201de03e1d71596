"""The classifiers, each beside its kernels."""
