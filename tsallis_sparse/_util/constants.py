"""The names, limits and defaults that `--help` shows. It must not wait for their users' imports."""

NOISE_KINDS = ("resample", "uniform", "pair", "instance")
ARCHITECTURES = ("gcn", "sage", "appnp", "gat")
DEVICE_NAMES = ("cpu", "gpu")
MAX_SHARDS = 4096
LOWEST_Q = -5.0
LOWEST_LEARNED_Q = 0.3  # A learned q is this plus sigmoid(q_raw).

ORIGINAL_ETAS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
ORIGINAL_METHODS = ("shannon", "learned-q")
DEFAULT_SEEDS = 10

SCALE_TIME_LIMIT = 60.0


class SbmDefaults:
    classes = 4
    degree = 10.05
    homophily = 8.25 / 10.05
    features = 4
    feature_noise = 1.6
    degree_exponent = None
