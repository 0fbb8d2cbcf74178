from nkilib_ext.sim.nki.collectives import *  # noqa: F403
