import numpy as np

SHAPES = [
    "normal",
    "far from the origin",
    "many equal rows",
    "tight clusters",
    "lattice",
    "outliers",
]


def vectors(shape, rows, width, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width))
    if shape == "far from the origin":
        x += 10_000
    elif shape == "many equal rows":
        x = x[np.minimum(rng.geometric(0.02, rows), rows) - 1]
    elif shape == "tight clusters":
        x = 1e-4 * x + rng.normal(size=(5, width))[rng.integers(5, size=rows)]
    elif shape == "lattice":
        x = rng.integers(2, size=(rows, width))
    elif shape == "outliers":
        x *= np.exp(3 * rng.normal(size=(rows, 1)))
    return x.astype(np.float32)


def probabilities(*shape, seed=0, sharpness=1.5):
    p = np.exp(sharpness * np.random.default_rng(seed).normal(size=shape))
    return (p / p.sum(-1, keepdims=True)).astype(np.float32)


def fill(pool, x, p=None, labeled=()):
    """Ids are positions, so that results can be compared with a reference's."""
    ids = np.arange(len(x))
    pool.add(ids, x)
    if p is not None:
        pool.push(ids, "m", p, members=p.shape[1] if p.ndim == 3 else None)
    pool.label(np.array(labeled, int), np.array(labeled, int) % 3)
    return pool


def everything(pool):
    """All that a user can read of a pool, to show that a call changed nothing."""
    tables = pool.samples(), pool.labels(), pool.batches(), pool.models()
    return pool.status(), *(table.to_pylist() for table in tables)


def column(table, name):
    return table[name].to_pylist()


def scores_of(pool, strategy, **options):
    """Every candidate's score, in order of id."""
    batch = pool.select(10**6, strategy, dry_run=True, **options)
    return batch.scores[np.argsort(batch.ids)]
