"""The index's time and recall: with filters, after later writes, and on gradient embeddings."""

from functools import partial

import baselines
import shortlist
from measure import header, row, server_pid, timed
from session import session
from workload import Workload


def _measure(service: shortlist.Service, w: Workload) -> None:
    """Queries are 1,000 rows that are never added. The last 50,000 rows come after the index."""
    header("Space", "Case", "Index", "Seconds", "Server GB", "Recall@10")
    for space, vectors in (("embeddings", w.x), ("gradients", w.gradient_embeddings())):
        pool, queries, ids = service.create_pool(space), vectors[:1000], w.ids[1000:]
        topic = w.p.argmax(1)

        def write(rows, pool=pool, space=space, vectors=vectors, topic=topic):
            embeddings = vectors[rows] if space == "embeddings" else None
            pool.add(rows, embeddings, {"tenth": rows % 10, "topic": topic[rows]})
            if embeddings is None:
                pool.push(rows, "model", gradient_embeddings=vectors[rows], if_exists="append")

        early = ids[:-50_000]
        write(early)
        for case, rows, where in (
            ("first call, with the build", early, None),
            ("next call", early, None),
            ("filter: a random tenth", early[early % 10 == 3], [("tenth", "=", 3)]),
            (
                "filter: 15 of 45 topics",
                early[topic[early] % 3 == 0],
                [("topic", "in", range(0, 45, 3))],
            ),
            ("after 50,000 more", ids, None),
        ):
            if rows is ids:
                write(ids[-50_000:])
            ours = timed(partial(pool.search, queries, space=space, where=where), server_pid())
            truth = rows[baselines.true_neighbours(vectors[rows], queries)]
            recall = baselines.recall(truth, ours.result["id"].to_numpy())
            index = ours.result.schema.metadata[b"index"].decode()
            row(space, case, index, ours.seconds, ours.peak_gb, float(recall))
        service.delete_pool(space)


def run(w: Workload) -> None:
    with session(w, filled=False) as served:
        _measure(served.service, w)
