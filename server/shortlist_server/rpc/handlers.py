"""One method for each call of the contract, under the contract's name."""

import copy
import logging
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from functools import partial
from threading import Event
from typing import Any

from shortlist.errors import InvalidInput, ServerError
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire.columns import read_column
from shortlist_index.device import is_out_of_gpu_memory
from shortlist_index.shards import ShardLost
from shortlist_server.pools import (
    audit,
    checks,
    curation,
    insights,
    listing,
    marking,
    models,
    searching,
    selection,
    streams,
)
from shortlist_server.pools.adding import Addition
from shortlist_server.pools.catalog import Catalog
from shortlist_server.pools.engine import Engine
from shortlist_server.pools.parts import Barriers
from shortlist_server.pools.pushing import Push
from shortlist_server.pools.uploads import Uploads
from shortlist_server.rpc import decode, encode
from shortlist_server.store import backup
from shortlist_server.strategies import STRATEGIES

Tables = Iterator[pb.Table]

_ATTEMPTS = 4
_REPORT_SECONDS = 0.25
_log = logging.getLogger(__name__)


class Handlers:
    """Those that stream also get an event, which is set when their caller has gone."""

    def __init__(self, catalog: Catalog, engine: Engine, uploads: Uploads) -> None:
        self.catalog = catalog
        self.engine = engine
        self.uploads = uploads
        self._barriers = Barriers()

    def within(self, pools: frozenset[str] | None) -> "Handlers":
        limited = copy.copy(self)
        limited.catalog = self.catalog.within(pools)
        return limited

    def streamed(self, method: str, request: Any, stop: Event) -> Iterator[Any]:
        """A job's results and its charge follow its arithmetic, so that can start again."""
        handlers = self
        for _ in range(_ATTEMPTS):
            try:
                yield from getattr(handlers, method)(request, stop)
                return
            except ShardLost:
                _log.warning(
                    "a shard was lost, so a job starts again", extra={"facts": {"method": method}}
                )
                continue
            except RuntimeError as error:
                if handlers is not self or not is_out_of_gpu_memory(error):
                    raise
                traceback.clear_frames(error.__traceback__)  # they hold its tensors
            handlers = copy.copy(self)
            handlers.engine = self.engine.on_cpu()
            _log.warning(handlers.engine.notes[0], extra={"facts": {"method": method}})
        raise ServerError(f"shards were lost in each of {_ATTEMPTS} attempts. Check their nodes.")

    def tidy(self) -> None:
        self.uploads.drop_idle()
        self._barriers.drop_idle()
        self.engine.memory.trim()
        self.catalog.ledger.forget_old_requests()

    def CreatePool(self, request: pb.CreatePoolRequest) -> pb.Pool:
        metric, task = request.metric or "euclidean", request.task or "multiclass"
        pool = self.catalog.create(request.pool, decode.optional(request, "budget"), metric, task)
        return encode.pool(pool.status())

    def GetPool(self, request: pb.PoolRequest) -> pb.Pool:
        return encode.pool(self.catalog.get(request.pool).status())

    def ListPools(self, request: pb.ListPoolsRequest) -> pb.ListPoolsResponse:
        return pb.ListPoolsResponse(pools=map(encode.pool, self.catalog.statuses()))

    def DeletePool(self, request: pb.DeletePoolRequest) -> pb.Written:
        self.catalog.delete(request.pool, request.request_id)
        return pb.Written()

    def SetBudget(self, request: pb.SetBudgetRequest) -> pb.Written:
        budget = decode.optional(request, "budget")
        checks.check_budget(budget)
        self.catalog.get(request.pool).set_budget(request.request_id, budget)
        return pb.Written()

    def ListStrategies(self, request: pb.ListStrategiesRequest) -> pb.ListStrategiesResponse:
        return pb.ListStrategiesResponse(
            strategies=[encode.strategy(name, strategy) for name, strategy in STRATEGIES.items()],
            refuses_unknown_fields=True,
        )

    def Add(self, request: pb.AddRequest) -> pb.Written:
        return self._receive("add", request, Addition, partial(decode.samples, request))

    def Push(self, request: pb.PushRequest) -> pb.Written:
        draft = partial(
            Push,
            barriers=self._barriers,
            name=request.model,
            if_exists=request.if_exists or "error",
            part=decode.part(request),
        )
        return self._receive("push", request, draft, partial(decode.outputs, request))

    def AwaitParts(self, request: pb.AwaitPartsRequest) -> pb.Written:
        pool = self.catalog.get(request.pool)
        key = pool.request_key("push", request.request_id)
        changed = self._barriers.poll(pool, key, request.give_up)
        self.uploads.heard_from(pool, request.request_id, finished=changed is not None)
        return encode.written(changed)

    def Abort(self, request: pb.AbortRequest) -> pb.Written:
        self.uploads.abort(self.catalog.get(request.pool), request.request_id)
        return pb.Written()

    def DeleteModel(self, request: pb.DeleteModelRequest) -> pb.Written:
        models.delete_model(self.catalog.get(request.pool), request.request_id, request.model)
        return pb.Written()

    def Select(self, request: pb.SelectRequest, stop: Event) -> Iterator[pb.BatchPage]:
        pool = self.catalog.get(request.pool)
        batch = selection.select(pool, self.engine, decode.selection(request), stop)
        return encode.batch_pages(batch, listing.picks(pool, batch))

    def GetBatch(self, request: pb.GetBatchRequest, stop: Event) -> Iterator[pb.BatchPage]:
        pool = self.catalog.get(request.pool)
        batch = selection.find_batch(pool, request.name)
        return encode.batch_pages(batch, listing.picks(pool, batch))

    def Label(self, request: pb.LabelRequest) -> pb.Written:
        def targets() -> marking.Targets:
            ids, labels = read_column(request.ids, "ids"), read_column(request.labels, "labels")
            return marking.Targets(ids, labels)

        draft = partial(marking.Marking, change=marking.labeling(request.overwrite, request.batch))
        return self._receive("label", request, draft, targets)

    def Unlabel(self, request: pb.SamplesRequest) -> pb.Written:
        return self._mark(request, marking.unlabel)

    def Exclude(self, request: pb.SamplesRequest) -> pb.Written:
        return self._mark(request, marking.exclude)

    def Release(self, request: pb.SamplesRequest) -> pb.Written:
        return self._mark(request, marking.release)

    def Delete(self, request: pb.SamplesRequest) -> pb.Written:
        return self._mark(request, marking.delete)

    def ListLabels(self, request: pb.PoolRequest, stop: Event) -> Tables:
        return encode.tables(
            listing.labels(self.catalog.get(request.pool), self.engine.memory.guard(stop))
        )

    def ListSamples(self, request: pb.ListSamplesRequest, stop: Event) -> Tables:
        pool, scope = self.catalog.get(request.pool), decode.scope(request)
        check = self.engine.memory.guard(stop)
        return encode.tables(listing.samples(pool, request.state, request.batch, scope, check))

    def ListBatches(self, request: pb.PoolRequest, stop: Event) -> Tables:
        return encode.tables(listing.batches(self.catalog.get(request.pool)))

    def ListModels(self, request: pb.PoolRequest, stop: Event) -> Tables:
        return encode.tables(listing.models(self.catalog.get(request.pool)))

    def Search(self, request: pb.SearchRequest, stop: Event) -> Tables:
        pool = self.catalog.get(request.pool)
        pieces, facts = searching.search(pool, self.engine, decode.search(request), stop)
        return encode.tables(pieces, **facts)

    def PseudoLabels(self, request: pb.PseudoLabelsRequest, stop: Event) -> Tables:
        pool, scope = self.catalog.get(request.pool), decode.scope(request)
        threshold = request.delta, request.decay, request.round
        table, facts = insights.pseudo_labels(
            pool, self.engine, request.models, scope, threshold, stop
        )
        return encode.tables([table], **facts)

    def Forgetting(self, request: pb.ForgettingRequest, stop: Event) -> Tables:
        pool, scope = self.catalog.get(request.pool), decode.scope(request)
        table, facts = insights.forgetting(pool, self.engine, request.models, scope, stop)
        return encode.tables([table], **facts)

    def Duplicates(self, request: pb.DuplicatesRequest, stop: Event) -> Tables:
        if request.against == request.view.pool:
            raise InvalidInput("against is the pool itself. Leave it out.")
        theirs = pb.View(pool=request.against, model=request.view.model)
        other = self._view(theirs, stop, [0.0]) if request.against else None
        return self._curate(
            request.view, stop, lambda own: curation.duplicates(own, other, request.min_similarity)
        )

    def Clusters(self, request: pb.ClustersRequest, stop: Event) -> Tables:
        return self._curate(request.view, stop, lambda own: curation.clusters(own, request.k))

    def Curate(self, request: pb.CurateRequest, stop: Event) -> Tables:
        method = request.method or "balanced"
        return self._curate(
            request.view, stop, lambda own: curation.curate(own, request.size, method)
        )

    def Map(self, request: pb.MapRequest, stop: Event) -> Tables:
        return self._curate(request.view, stop, curation.projection)

    def OpenStream(self, request: pb.OpenStreamRequest) -> pb.Written:
        pool, window = (
            self.catalog.get(request.pool),
            request.window if request.HasField("window") else 1000,
        )
        streams.open_stream(
            pool, request.stream, request.method or "quantile", request.rate, window
        )
        return pb.Written()

    def Offer(self, request: pb.OfferRequest) -> pb.OfferResponse:
        mask = streams.offer(self.catalog.get(request.pool), request.stream, decode.offer(request))
        return pb.OfferResponse(ask=mask.tolist())

    def Backup(self, request: pb.BackupRequest, stop: Event) -> Iterator[pb.BackupPage]:
        self.catalog.require_all()
        for number, piece in enumerate(backup.pieces(self.catalog.ledger)):
            yield pb.BackupPage(**vars(piece), first=not number)

    def Check(self, request: pb.CheckRequest, stop: Event) -> Tables:
        self.catalog.require_all()
        table, segments = audit.problems(self.catalog, stop)
        return encode.tables([table], segments=str(segments))

    def _view(self, view: pb.View, stop: Event, share: list[float]) -> curation.View:
        def report(done: float) -> None:
            share[0] = max(share[0], done)

        pool, seed = self.catalog.get(view.pool), decode.optional(view, "seed")
        return curation.view(pool, self.engine, stop, report, decode.scope(view), view.model, seed)

    def _curate(
        self, view: pb.View, stop: Event, work: Callable[[curation.View], curation.Result]
    ) -> Tables:
        share = [0.0]
        running = self.engine.start(partial(work, self._view(view, stop, share)))
        while not wait([running], _REPORT_SECONDS).done:
            yield pb.Table(progress=share[0])
        table, facts = running.result()
        yield from encode.tables([table], **facts)

    def _mark(self, request: pb.SamplesRequest, change: marking.Change) -> pb.Written:
        call = change.__name__
        if request.batch:
            if change not in (marking.release, marking.exclude):
                raise InvalidInput("only release and exclude take a batch.")
            change = marking.pending_in(request.batch, change, not request.HasField("ids"))
        return self._receive(
            call,
            request,
            partial(marking.Marking, change=change),
            lambda: marking.Targets(read_column(request.ids, "ids")),
        )

    def _receive(self, call: str, request: Any, draft: Any, piece: Any) -> pb.Written:
        pool = self.catalog.get(request.pool)
        return encode.written(self.uploads.receive(pool, call, decode.chunk(request), draft, piece))
