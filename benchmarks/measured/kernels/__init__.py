"""The measured kernels, each beside its NumPy reference and its published times.

They issue the instructions of the originals, in the same order and on tiles of the same shapes, so they are not to be
tuned. They are ordinary Python, and take only sizes that their tiles divide.
"""
