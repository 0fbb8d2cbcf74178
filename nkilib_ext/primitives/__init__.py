"""The code that runs on the device. It imports only NKI, and keeps to the Python that NKI's compiler accepts."""
