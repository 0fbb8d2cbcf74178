"""Kernels that other people timed on real devices, written again in NKI and priced by our cost model."""
