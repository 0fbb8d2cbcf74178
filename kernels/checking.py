"""How closely a kernel's float32 results should match its reference on a device."""

# AWS bounds the Scalar Engine's exp and reciprocal at 4.8e-5 each. A softmax can suffer that three times: in an entry,
# in the sum, and in the sum's reciprocal.
DEVICE_TOLERANCE = 2e-4
