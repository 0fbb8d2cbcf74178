"""The one warning that the package gives. It stands alone, so that device code can give it without the simulator."""


class SimulationWarning(UserWarning):
    """A kernel runs, but breaks a documented rule, loses bits, or may give another result on a device."""
