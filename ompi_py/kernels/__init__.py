"""Copy and reduction kernels, for both packages."""
