from nkilib_ext.sim.nki.lnc import *  # noqa: F403
