"""One method for each call of the contract, under the contract's name."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from shortlist.errors import InvalidInput
from shortlist.v1 import shortlist_pb2 as pb
from shortlist_server.config import Role
from shortlist_server.pools.jobs import (
    NOT_EXCLUDED,
    Call,
    Engine,
    TableResult,
    ViewRequest,
    curate,
    find_clusters,
    find_duplicates,
    forgetting,
    project,
    pseudo_labels,
    run_job,
    search,
    select,
)
from shortlist_server.pools.queries import (
    check_folder,
    list_batches,
    list_labels,
    list_models,
    list_picks,
    list_samples,
)
from shortlist_server.pools.state import Catalog, Pool
from shortlist_server.pools.writes import (
    Addition,
    Barriers,
    Marking,
    Push,
    Uploads,
    delete_model,
    marking,
    offer,
    open_stream,
)
from shortlist_server.rpc import decode, encode
from shortlist_server.rpc.methods import Lane, serves
from shortlist_server.store import State, backup_chunks
from shortlist_server.strategies import STRATEGIES

Tables = Iterator[pb.Table]

_reads = serves(Role.READER, Lane.QUICK)
_lists = serves(Role.READER, Lane.LISTINGS)
_computes = serves(Role.READER, Lane.JOBS)
_writes = serves(Role.WRITER, Lane.WRITES)
_administers = serves(Role.ADMIN, Lane.WRITES)


class Handlers:
    """Each decodes its request, calls one function, and encodes the result."""

    def __init__(self, catalog: Catalog, engine: Engine, uploads: Uploads) -> None:
        self.catalog = catalog
        self.engine = engine
        self.uploads = uploads
        self._barriers = Barriers()

    def within(self, pools: frozenset[str] | None) -> "Handlers":
        """The handlers for a token that is limited to these pools."""
        limited = copy.copy(self)
        limited.catalog = self.catalog.within(pools)
        return limited

    def tidy(self) -> None:
        self.uploads.drop_idle()
        self._barriers.drop_idle()
        self.engine.memory.trim()
        self.catalog.ledger.forget_old_requests()

    @_writes
    def CreatePool(self, request: pb.CreatePoolRequest) -> pb.Pool:
        metric, task = request.metric or "euclidean", request.task or "multiclass"
        pool = self.catalog.create(request.pool, decode.optional(request, "budget"), metric, task)
        return encode.pool(pool.status())

    @_reads
    def GetPool(self, request: pb.PoolRequest) -> pb.Pool:
        return encode.pool(self._pool(request).status())

    @_reads
    def ListPools(self, request: pb.ListPoolsRequest) -> pb.ListPoolsResponse:
        return pb.ListPoolsResponse(pools=map(encode.pool, self.catalog.statuses()))

    @_administers
    def DeletePool(self, request: pb.DeletePoolRequest) -> pb.Written:
        self.catalog.delete(request.pool, request.request_id)
        return pb.Written()

    @_administers
    def SetBudget(self, request: pb.SetBudgetRequest) -> pb.Written:
        self._pool(request).set_budget(request.request_id, decode.optional(request, "budget"))
        return pb.Written()

    @_reads
    def ListStrategies(self, request: pb.ListStrategiesRequest) -> pb.ListStrategiesResponse:
        listed = [encode.strategy(name, strategy) for name, strategy in STRATEGIES.items()]
        return pb.ListStrategiesResponse(strategies=listed, refuses_unknown_fields=True)

    @_writes
    def Add(self, request: pb.AddRequest) -> pb.Written:
        return self._receive("add", request, Addition, decode.samples)

    @_writes
    def Push(self, request: pb.PushRequest) -> pb.Written:
        draft = partial(
            Push,
            barriers=self._barriers,
            name=request.model,
            if_exists=request.if_exists or "error",
            part=decode.part(request),
        )
        return self._receive("push", request, draft, decode.outputs)

    @_writes
    def AwaitParts(self, request: pb.AwaitPartsRequest) -> pb.Written:
        pool = self._pool(request)
        key = pool.request_key("push", request.request_id)
        changed = self._barriers.poll(pool, key, request.give_up)
        self.uploads.heard_from(pool, request.request_id, finished=changed is not None)
        return encode.written(changed)

    @_writes
    def Abort(self, request: pb.AbortRequest) -> pb.Written:
        self.uploads.abort(self._pool(request), request.request_id)
        return pb.Written()

    @_writes
    def DeleteModel(self, request: pb.DeleteModelRequest) -> pb.Written:
        delete_model(self._pool(request), request.request_id, request.model)
        return pb.Written()

    @serves(Role.WRITER, Lane.JOBS)
    def Select(self, request: pb.SelectRequest, call: Call) -> Iterator[pb.BatchPage]:
        pool = self._pool(request)
        running = select(call, pool, decode.selection(request))
        batch = yield from encode.progress(running, pb.BatchPage)
        yield from encode.batch_pages(batch, list_picks(pool, batch))

    @_lists
    def GetBatch(self, request: pb.GetBatchRequest, call: Call) -> Iterator[pb.BatchPage]:
        batch = (pool := self._pool(request)).batch(request.name)
        return encode.batch_pages(batch, list_picks(pool, batch))

    @_writes
    def Label(self, request: pb.LabelRequest) -> pb.Written:
        draft = partial(Marking, change=marking.labeling(request.overwrite, request.batch))
        return self._receive("label", request, draft, decode.labels)

    @_writes
    def Unlabel(self, request: pb.SamplesRequest) -> pb.Written:
        return self._mark(request, marking.unlabel)

    @_writes
    def Exclude(self, request: pb.SamplesRequest) -> pb.Written:
        return self._mark(request, marking.exclude)

    @_writes
    def Release(self, request: pb.SamplesRequest) -> pb.Written:
        return self._mark(request, marking.release)

    @_administers
    def Delete(self, request: pb.SamplesRequest) -> pb.Written:
        return self._mark(request, marking.delete)

    @_lists
    def ListLabels(self, request: pb.PoolRequest, call: Call) -> Tables:
        return encode.tables(list_labels(self._pool(request), call.check))

    @_lists
    def ListSamples(self, request: pb.ListSamplesRequest, call: Call) -> Tables:
        pool, scope = self._pool(request), decode.scope(request)
        return encode.tables(list_samples(pool, request.state, request.batch, scope, call.check))

    @_lists
    def ListBatches(self, request: pb.PoolRequest, call: Call) -> Tables:
        return encode.tables(list_batches(self._pool(request)))

    @_lists
    def ListModels(self, request: pb.PoolRequest, call: Call) -> Tables:
        return encode.tables(list_models(self._pool(request)))

    @_computes
    def Search(self, request: pb.SearchRequest, call: Call) -> Tables:
        view, arguments = self._view(request), decode.search(request)
        if arguments["gradients"]:  # only a model has them
            view = replace(view, embeddings="model")
        return encode.job(run_job(call, partial(search, **arguments), view))

    @_computes
    def PseudoLabels(self, request: pb.PseudoLabelsRequest, call: Call) -> Tables:
        function = partial(
            pseudo_labels, delta=request.delta, decay=request.decay, step=request.round
        )
        return encode.job(run_job(call, function, self._view_in(State.AVAILABLE, request)))

    @_computes
    def Forgetting(self, request: pb.ForgettingRequest, call: Call) -> Tables:
        return encode.job(run_job(call, forgetting, self._view_in(State.LABELED, request)))

    @_computes
    def Duplicates(self, request: pb.DuplicatesRequest, call: Call) -> Tables:
        if request.against == request.view.pool:
            raise InvalidInput("against is the pool itself. Leave it out.")
        other = [pb.View(pool=request.against, model=request.view.model)] if request.against else []
        function = partial(find_duplicates, min_similarity=request.min_similarity)
        return self._curation_job(call, function, request.view, *other)

    @_computes
    def Clusters(self, request: pb.ClustersRequest, call: Call) -> Tables:
        return self._curation_job(call, partial(find_clusters, k=request.k), request.view)

    @_computes
    def Curate(self, request: pb.CurateRequest, call: Call) -> Tables:
        function = partial(curate, size=request.size, method=request.method or "balanced")
        return self._curation_job(call, function, request.view)

    @_computes
    def Map(self, request: pb.MapRequest, call: Call) -> Tables:
        return self._curation_job(call, project, request.view)

    @_writes
    def OpenStream(self, request: pb.OpenStreamRequest) -> pb.Written:
        window = request.window if request.HasField("window") else 1000
        method = request.method or "quantile"
        open_stream(self._pool(request), request.stream, method, request.rate, window)
        return pb.Written()

    @_writes
    def Offer(self, request: pb.OfferRequest) -> pb.OfferResponse:
        mask = offer(self._pool(request), request.stream, decode.offer(request))
        return pb.OfferResponse(ask=mask.tolist())

    @serves(Role.ADMIN, Lane.LISTINGS)
    def Backup(self, request: pb.BackupRequest, call: Call) -> Iterator[pb.BackupPage]:
        self.catalog.require_all()
        for number, chunk in enumerate(backup_chunks(self.catalog.ledger)):
            yield pb.BackupPage(**vars(chunk), first=not number)

    @serves(Role.ADMIN, Lane.LISTINGS)
    def Check(self, request: pb.CheckRequest, call: Call) -> Tables:
        self.catalog.require_all()
        table, segments = check_folder(self.catalog, call.stop)
        return encode.tables([table], segments=str(segments))

    def _pool(self, request: Any) -> Pool:
        return self.catalog.get(request.pool)

    def _view(self, request: pb.View | pb.SearchRequest) -> ViewRequest:
        """What search and curation read."""
        pool, models = self._pool(request), [request.model] if request.model else []
        return ViewRequest(pool, NOT_EXCLUDED, decode.scope(request), models, "pool first")

    def _view_in(self, state: State, request: Any) -> ViewRequest:
        return ViewRequest(self._pool(request), [state], decode.scope(request), request.models)

    def _curation_job(
        self, call: Call, function: Callable[..., TableResult], *views: pb.View
    ) -> Tables:
        seed = decode.optional(views[0], "seed")
        return encode.job(run_job(call, function, *map(self._view, views), seed=seed))

    def _mark(self, request: pb.SamplesRequest, change: marking.Change) -> pb.Written:
        name = change.__name__
        if request.batch:
            change = marking.pending_in(request.batch, change, not request.HasField("ids"))
        return self._receive(name, request, partial(Marking, change=change), decode.targets)

    def _receive(self, name: str, request: Any, draft: Any, rows: Any) -> pb.Written:
        pool, chunk = self._pool(request), decode.chunk(request)
        return encode.written(
            self.uploads.receive(pool, name, chunk, draft, partial(rows, request))
        )


METHODS: dict[str, tuple[Role, Lane]] = {
    name: handler.served for name, handler in vars(Handlers).items() if hasattr(handler, "served")
}
