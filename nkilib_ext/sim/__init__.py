"""The embedded NKI: a strict simulator that runs a kernel instruction by instruction on the CPU.

``nki/`` holds the namespaces that kernels import; everything else here is private.
"""
