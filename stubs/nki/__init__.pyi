# For mypy alone: device code says `import nki`, and is checked against the embedded simulator's signatures.
from nkilib_ext.sim.nki import jit as jit
from nkilib_ext.sim.nki import multi_rank_simulate as multi_rank_simulate
from nkilib_ext.sim.nki import simulate as simulate
