"""The data of a call, checked and divided into the samples that are resampled apart."""
