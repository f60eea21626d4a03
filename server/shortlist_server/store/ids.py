"""From the user's ids to ordinals, in 16 bytes an id. Rebuilt from the segments at each start."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist_index.backend import Ints, Mask
from shortlist_server.store.stack import Column

_HASH_STEP = 1 << 16


def id_keys(ids: pa.Array) -> Ints:
    """Integers are their own keys. Strings get Python's hash, which differs for each process."""
    if ids.type == pa.int64():
        return np.asarray(ids.to_numpy(), np.int64)
    keys = np.empty(len(ids), np.int64)
    for start in range(0, len(ids), _HASH_STEP):
        texts = ids[start : start + _HASH_STEP].to_pylist()
        keys[start : start + len(texts)] = np.fromiter(map(hash, texts), np.int64, len(texts))
    return keys


@dataclass(frozen=True)
class IdIndex:
    """Sorted levels, each under half the size of the last, so that small additions stay cheap."""

    levels: tuple[tuple[Ints, Ints], ...] = ()

    def with_added(self, keys: Ints, ordinals: Ints, deleted: Callable[[Ints], Mask]) -> "IdIndex":
        """The levels that it merges lose their deleted samples."""
        if not len(keys):
            return self
        levels = list(self.levels)
        while levels and len(levels[-1][0]) <= 2 * len(keys):
            live = ~deleted(levels[-1][1])
            older = [side[live] for side in levels.pop()]
            keys, ordinals = np.concatenate([older[0], keys]), np.concatenate([older[1], ordinals])
        if (keys[1:] < keys[:-1]).any():
            order = np.argsort(keys)
            keys, ordinals = keys[order], ordinals[order]
        return IdIndex((*levels, (keys, ordinals)))

    def find(
        self, ids: pa.Array, keys: Ints, stored: Column, deleted: Callable[[Ints], Mask]
    ) -> Ints:
        """Each id's ordinal, or -1."""
        found = np.full(len(keys), -1)
        ascending = np.argsort(keys)  # searching in order is several times faster
        for sorted_keys, ordinals in self.levels:
            asked = ascending[found[ascending] < 0]
            at = np.searchsorted(sorted_keys, keys[asked])
            # A key repeats when its id was deleted and added again, or when two hashes collide.
            while len(asked):
                hit = (at < len(sorted_keys)) & (sorted_keys.take(at, mode="clip") == keys[asked])
                asked, at = asked[hit], at[hit]
                same = ~deleted(ordinals[at])
                if ids.type != pa.int64():
                    equal = pc.equal(stored.read(ordinals[at]), ids.take(asked))
                    same &= equal.fill_null(False).to_numpy(False)
                found[asked[same]] = ordinals[at[same]]
                asked, at = asked[~same], at[~same] + 1
        return found
