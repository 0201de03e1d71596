"""The classifiers, each beside its kernels. `base` has their contract."""
