from nkilib_ext.sim.nki.language import *  # noqa: F403
