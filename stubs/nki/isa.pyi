from nkilib_ext.sim.nki.isa import *  # noqa: F403
