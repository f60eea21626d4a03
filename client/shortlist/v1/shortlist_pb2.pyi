from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AbortRequest(_message.Message):
    __slots__ = ["pool", "request_id"]
    POOL_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    pool: str
    request_id: str
    def __init__(self, pool: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class AddRequest(_message.Message):
    __slots__ = ["chunk", "embeddings", "ids", "metadata", "pool", "request_id"]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    EMBEDDINGS_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    chunk: Chunk
    embeddings: Array
    ids: Column
    metadata: _containers.RepeatedCompositeFieldContainer[Field]
    pool: str
    request_id: str
    def __init__(self, pool: _Optional[str] = ..., request_id: _Optional[str] = ..., chunk: _Optional[_Union[Chunk, _Mapping]] = ..., ids: _Optional[_Union[Column, _Mapping]] = ..., embeddings: _Optional[_Union[Array, _Mapping]] = ..., metadata: _Optional[_Iterable[_Union[Field, _Mapping]]] = ...) -> None: ...

class Array(_message.Message):
    __slots__ = ["data", "shape", "type", "values"]
    class Type(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    DATA_FIELD_NUMBER: _ClassVar[int]
    FLOAT16: Array.Type
    FLOAT32: Array.Type
    FLOAT64: Array.Type
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    shape: _containers.RepeatedScalarFieldContainer[int]
    type: Array.Type
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., type: _Optional[_Union[Array.Type, str]] = ..., data: _Optional[bytes] = ..., values: _Optional[_Iterable[float]] = ...) -> None: ...

class AwaitPartsRequest(_message.Message):
    __slots__ = ["give_up", "pool", "request_id"]
    GIVE_UP_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    give_up: bool
    pool: str
    request_id: str
    def __init__(self, pool: _Optional[str] = ..., request_id: _Optional[str] = ..., give_up: bool = ...) -> None: ...

class BackupPage(_message.Message):
    __slots__ = ["damaged", "data", "first", "path"]
    DAMAGED_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    damaged: bool
    data: bytes
    first: bool
    path: str
    def __init__(self, path: _Optional[str] = ..., data: _Optional[bytes] = ..., first: bool = ..., damaged: bool = ...) -> None: ...

class BackupRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Batch(_message.Message):
    __slots__ = ["budget_left", "embedding_source", "models", "name", "notes", "seed", "shortfall", "strategy", "unscored"]
    BUDGET_LEFT_FIELD_NUMBER: _ClassVar[int]
    EMBEDDING_SOURCE_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    SHORTFALL_FIELD_NUMBER: _ClassVar[int]
    STRATEGY_FIELD_NUMBER: _ClassVar[int]
    UNSCORED_FIELD_NUMBER: _ClassVar[int]
    budget_left: int
    embedding_source: str
    models: _containers.RepeatedScalarFieldContainer[str]
    name: str
    notes: _containers.RepeatedScalarFieldContainer[str]
    seed: int
    shortfall: str
    strategy: str
    unscored: int
    def __init__(self, name: _Optional[str] = ..., strategy: _Optional[str] = ..., models: _Optional[_Iterable[str]] = ..., seed: _Optional[int] = ..., unscored: _Optional[int] = ..., shortfall: _Optional[str] = ..., budget_left: _Optional[int] = ..., notes: _Optional[_Iterable[str]] = ..., embedding_source: _Optional[str] = ...) -> None: ...

class BatchPage(_message.Message):
    __slots__ = ["batch", "picks", "progress"]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    PICKS_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    batch: Batch
    picks: Table
    progress: float
    def __init__(self, batch: _Optional[_Union[Batch, _Mapping]] = ..., picks: _Optional[_Union[Table, _Mapping]] = ..., progress: _Optional[float] = ...) -> None: ...

class CheckRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Chunk(_message.Message):
    __slots__ = ["more", "number"]
    MORE_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    more: bool
    number: int
    def __init__(self, number: _Optional[int] = ..., more: bool = ...) -> None: ...

class ClustersRequest(_message.Message):
    __slots__ = ["k", "view"]
    K_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    k: int
    view: View
    def __init__(self, view: _Optional[_Union[View, _Mapping]] = ..., k: _Optional[int] = ...) -> None: ...

class Column(_message.Message):
    __slots__ = ["booleans", "floats", "integers", "lengths", "lists", "missing", "strings", "type"]
    class Type(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    BOOLEAN: Column.Type
    BOOLEANS_FIELD_NUMBER: _ClassVar[int]
    DATE: Column.Type
    FLOAT: Column.Type
    FLOATS_FIELD_NUMBER: _ClassVar[int]
    INFERRED: Column.Type
    INTEGER: Column.Type
    INTEGERS_FIELD_NUMBER: _ClassVar[int]
    LENGTHS_FIELD_NUMBER: _ClassVar[int]
    LISTS_FIELD_NUMBER: _ClassVar[int]
    LOCAL_TIMESTAMP: Column.Type
    MISSING_FIELD_NUMBER: _ClassVar[int]
    STRING: Column.Type
    STRINGS_FIELD_NUMBER: _ClassVar[int]
    TIMESTAMP: Column.Type
    TYPE_FIELD_NUMBER: _ClassVar[int]
    booleans: _containers.RepeatedScalarFieldContainer[bool]
    floats: _containers.RepeatedScalarFieldContainer[float]
    integers: _containers.RepeatedScalarFieldContainer[int]
    lengths: _containers.RepeatedScalarFieldContainer[int]
    lists: bool
    missing: _containers.RepeatedScalarFieldContainer[int]
    strings: _containers.RepeatedScalarFieldContainer[str]
    type: Column.Type
    def __init__(self, type: _Optional[_Union[Column.Type, str]] = ..., integers: _Optional[_Iterable[int]] = ..., floats: _Optional[_Iterable[float]] = ..., strings: _Optional[_Iterable[str]] = ..., booleans: _Optional[_Iterable[bool]] = ..., missing: _Optional[_Iterable[int]] = ..., lists: bool = ..., lengths: _Optional[_Iterable[int]] = ...) -> None: ...

class CreatePoolRequest(_message.Message):
    __slots__ = ["budget", "metric", "pool", "task"]
    BUDGET_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    budget: int
    metric: str
    pool: str
    task: str
    def __init__(self, pool: _Optional[str] = ..., budget: _Optional[int] = ..., metric: _Optional[str] = ..., task: _Optional[str] = ...) -> None: ...

class CurateRequest(_message.Message):
    __slots__ = ["method", "size", "view"]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    method: str
    size: int
    view: View
    def __init__(self, view: _Optional[_Union[View, _Mapping]] = ..., size: _Optional[int] = ..., method: _Optional[str] = ...) -> None: ...

class DeleteModelRequest(_message.Message):
    __slots__ = ["model", "pool", "request_id"]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    model: str
    pool: str
    request_id: str
    def __init__(self, pool: _Optional[str] = ..., request_id: _Optional[str] = ..., model: _Optional[str] = ...) -> None: ...

class DeletePoolRequest(_message.Message):
    __slots__ = ["pool", "request_id"]
    POOL_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    pool: str
    request_id: str
    def __init__(self, pool: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class DuplicatesRequest(_message.Message):
    __slots__ = ["against", "min_similarity", "view"]
    AGAINST_FIELD_NUMBER: _ClassVar[int]
    MIN_SIMILARITY_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    against: str
    min_similarity: float
    view: View
    def __init__(self, view: _Optional[_Union[View, _Mapping]] = ..., min_similarity: _Optional[float] = ..., against: _Optional[str] = ...) -> None: ...

class Field(_message.Message):
    __slots__ = ["column", "kept", "name"]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    column: Column
    kept: _containers.RepeatedScalarFieldContainer[int]
    name: str
    def __init__(self, name: _Optional[str] = ..., column: _Optional[_Union[Column, _Mapping]] = ..., kept: _Optional[_Iterable[int]] = ...) -> None: ...

class Filter(_message.Message):
    __slots__ = ["any"]
    class Clause(_message.Message):
        __slots__ = ["all"]
        ALL_FIELD_NUMBER: _ClassVar[int]
        all: _containers.RepeatedCompositeFieldContainer[Filter.Condition]
        def __init__(self, all: _Optional[_Iterable[_Union[Filter.Condition, _Mapping]]] = ...) -> None: ...
    class Condition(_message.Message):
        __slots__ = ["field", "operator", "value"]
        FIELD_FIELD_NUMBER: _ClassVar[int]
        OPERATOR_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        field: str
        operator: str
        value: Column
        def __init__(self, field: _Optional[str] = ..., operator: _Optional[str] = ..., value: _Optional[_Union[Column, _Mapping]] = ...) -> None: ...
    ANY_FIELD_NUMBER: _ClassVar[int]
    any: _containers.RepeatedCompositeFieldContainer[Filter.Clause]
    def __init__(self, any: _Optional[_Iterable[_Union[Filter.Clause, _Mapping]]] = ...) -> None: ...

class ForgettingRequest(_message.Message):
    __slots__ = ["among", "models", "pool", "where"]
    AMONG_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    among: Column
    models: _containers.RepeatedScalarFieldContainer[str]
    pool: str
    where: Filter
    def __init__(self, pool: _Optional[str] = ..., models: _Optional[_Iterable[str]] = ..., where: _Optional[_Union[Filter, _Mapping]] = ..., among: _Optional[_Union[Column, _Mapping]] = ...) -> None: ...

class GetBatchRequest(_message.Message):
    __slots__ = ["name", "pool"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    name: str
    pool: str
    def __init__(self, pool: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class LabelRequest(_message.Message):
    __slots__ = ["batch", "chunk", "ids", "labels", "overwrite", "pool", "request_id"]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    OVERWRITE_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    batch: str
    chunk: Chunk
    ids: Column
    labels: Column
    overwrite: bool
    pool: str
    request_id: str
    def __init__(self, pool: _Optional[str] = ..., request_id: _Optional[str] = ..., chunk: _Optional[_Union[Chunk, _Mapping]] = ..., ids: _Optional[_Union[Column, _Mapping]] = ..., labels: _Optional[_Union[Column, _Mapping]] = ..., overwrite: bool = ..., batch: _Optional[str] = ...) -> None: ...

class ListPoolsRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class ListPoolsResponse(_message.Message):
    __slots__ = ["pools"]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    pools: _containers.RepeatedCompositeFieldContainer[Pool]
    def __init__(self, pools: _Optional[_Iterable[_Union[Pool, _Mapping]]] = ...) -> None: ...

class ListSamplesRequest(_message.Message):
    __slots__ = ["among", "batch", "pool", "state", "where"]
    AMONG_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    among: Column
    batch: str
    pool: str
    state: str
    where: Filter
    def __init__(self, pool: _Optional[str] = ..., state: _Optional[str] = ..., batch: _Optional[str] = ..., where: _Optional[_Union[Filter, _Mapping]] = ..., among: _Optional[_Union[Column, _Mapping]] = ...) -> None: ...

class ListStrategiesRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class ListStrategiesResponse(_message.Message):
    __slots__ = ["refuses_unknown_fields", "strategies"]
    REFUSES_UNKNOWN_FIELDS_FIELD_NUMBER: _ClassVar[int]
    STRATEGIES_FIELD_NUMBER: _ClassVar[int]
    refuses_unknown_fields: bool
    strategies: _containers.RepeatedCompositeFieldContainer[Strategy]
    def __init__(self, strategies: _Optional[_Iterable[_Union[Strategy, _Mapping]]] = ..., refuses_unknown_fields: bool = ...) -> None: ...

class MapRequest(_message.Message):
    __slots__ = ["view"]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    view: View
    def __init__(self, view: _Optional[_Union[View, _Mapping]] = ...) -> None: ...

class OfferRequest(_message.Message):
    __slots__ = ["embeddings", "ids", "logits", "metadata", "pool", "probabilities", "scores", "stream"]
    EMBEDDINGS_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    LOGITS_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    embeddings: Array
    ids: Column
    logits: Array
    metadata: _containers.RepeatedCompositeFieldContainer[Field]
    pool: str
    probabilities: Array
    scores: Array
    stream: str
    def __init__(self, pool: _Optional[str] = ..., stream: _Optional[str] = ..., ids: _Optional[_Union[Column, _Mapping]] = ..., probabilities: _Optional[_Union[Array, _Mapping]] = ..., logits: _Optional[_Union[Array, _Mapping]] = ..., scores: _Optional[_Union[Array, _Mapping]] = ..., embeddings: _Optional[_Union[Array, _Mapping]] = ..., metadata: _Optional[_Iterable[_Union[Field, _Mapping]]] = ...) -> None: ...

class OfferResponse(_message.Message):
    __slots__ = ["ask"]
    ASK_FIELD_NUMBER: _ClassVar[int]
    ask: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, ask: _Optional[_Iterable[bool]] = ...) -> None: ...

class OpenStreamRequest(_message.Message):
    __slots__ = ["method", "pool", "rate", "stream", "window"]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    method: str
    pool: str
    rate: float
    stream: str
    window: int
    def __init__(self, pool: _Optional[str] = ..., stream: _Optional[str] = ..., rate: _Optional[float] = ..., method: _Optional[str] = ..., window: _Optional[int] = ...) -> None: ...

class Part(_message.Message):
    __slots__ = ["rank", "world_size"]
    RANK_FIELD_NUMBER: _ClassVar[int]
    WORLD_SIZE_FIELD_NUMBER: _ClassVar[int]
    rank: int
    world_size: int
    def __init__(self, rank: _Optional[int] = ..., world_size: _Optional[int] = ...) -> None: ...

class Pool(_message.Message):
    __slots__ = ["available", "budget", "budget_left", "bytes", "excluded", "id_type", "label_type", "labeled", "metric", "name", "pending", "samples", "task"]
    AVAILABLE_FIELD_NUMBER: _ClassVar[int]
    BUDGET_FIELD_NUMBER: _ClassVar[int]
    BUDGET_LEFT_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    EXCLUDED_FIELD_NUMBER: _ClassVar[int]
    ID_TYPE_FIELD_NUMBER: _ClassVar[int]
    LABELED_FIELD_NUMBER: _ClassVar[int]
    LABEL_TYPE_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PENDING_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    available: int
    budget: int
    budget_left: int
    bytes: int
    excluded: int
    id_type: str
    label_type: str
    labeled: int
    metric: str
    name: str
    pending: int
    samples: int
    task: str
    def __init__(self, name: _Optional[str] = ..., metric: _Optional[str] = ..., task: _Optional[str] = ..., samples: _Optional[int] = ..., available: _Optional[int] = ..., pending: _Optional[int] = ..., labeled: _Optional[int] = ..., excluded: _Optional[int] = ..., budget: _Optional[int] = ..., budget_left: _Optional[int] = ..., bytes: _Optional[int] = ..., id_type: _Optional[str] = ..., label_type: _Optional[str] = ...) -> None: ...

class PoolRequest(_message.Message):
    __slots__ = ["pool"]
    POOL_FIELD_NUMBER: _ClassVar[int]
    pool: str
    def __init__(self, pool: _Optional[str] = ...) -> None: ...

class PseudoLabelsRequest(_message.Message):
    __slots__ = ["among", "decay", "delta", "models", "pool", "round", "where"]
    AMONG_FIELD_NUMBER: _ClassVar[int]
    DECAY_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    among: Column
    decay: float
    delta: float
    models: _containers.RepeatedScalarFieldContainer[str]
    pool: str
    round: int
    where: Filter
    def __init__(self, pool: _Optional[str] = ..., models: _Optional[_Iterable[str]] = ..., where: _Optional[_Union[Filter, _Mapping]] = ..., among: _Optional[_Union[Column, _Mapping]] = ..., delta: _Optional[float] = ..., decay: _Optional[float] = ..., round: _Optional[int] = ...) -> None: ...

class PushRequest(_message.Message):
    __slots__ = ["chunk", "classes", "embeddings", "gradient_embeddings", "ids", "if_exists", "logits", "members", "model", "part", "pool", "predicted", "probabilities", "request_id", "scores"]
    class ScoresEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Array
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Array, _Mapping]] = ...) -> None: ...
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    EMBEDDINGS_FIELD_NUMBER: _ClassVar[int]
    GRADIENT_EMBEDDINGS_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    IF_EXISTS_FIELD_NUMBER: _ClassVar[int]
    LOGITS_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    PREDICTED_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    chunk: Chunk
    classes: Column
    embeddings: Array
    gradient_embeddings: Array
    ids: Column
    if_exists: str
    logits: Array
    members: int
    model: str
    part: Part
    pool: str
    predicted: Column
    probabilities: Array
    request_id: str
    scores: _containers.MessageMap[str, Array]
    def __init__(self, pool: _Optional[str] = ..., request_id: _Optional[str] = ..., chunk: _Optional[_Union[Chunk, _Mapping]] = ..., model: _Optional[str] = ..., if_exists: _Optional[str] = ..., part: _Optional[_Union[Part, _Mapping]] = ..., ids: _Optional[_Union[Column, _Mapping]] = ..., probabilities: _Optional[_Union[Array, _Mapping]] = ..., logits: _Optional[_Union[Array, _Mapping]] = ..., predicted: _Optional[_Union[Column, _Mapping]] = ..., classes: _Optional[_Union[Column, _Mapping]] = ..., members: _Optional[int] = ..., embeddings: _Optional[_Union[Array, _Mapping]] = ..., gradient_embeddings: _Optional[_Union[Array, _Mapping]] = ..., scores: _Optional[_Mapping[str, Array]] = ...) -> None: ...

class SamplesRequest(_message.Message):
    __slots__ = ["batch", "chunk", "ids", "pool", "request_id"]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    batch: str
    chunk: Chunk
    ids: Column
    pool: str
    request_id: str
    def __init__(self, pool: _Optional[str] = ..., request_id: _Optional[str] = ..., chunk: _Optional[_Union[Chunk, _Mapping]] = ..., ids: _Optional[_Union[Column, _Mapping]] = ..., batch: _Optional[str] = ...) -> None: ...

class SearchRequest(_message.Message):
    __slots__ = ["among", "exact", "ids", "k", "model", "pool", "space", "vectors", "where"]
    AMONG_FIELD_NUMBER: _ClassVar[int]
    EXACT_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    SPACE_FIELD_NUMBER: _ClassVar[int]
    VECTORS_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    among: Column
    exact: bool
    ids: Column
    k: int
    model: str
    pool: str
    space: str
    vectors: Array
    where: Filter
    def __init__(self, pool: _Optional[str] = ..., vectors: _Optional[_Union[Array, _Mapping]] = ..., ids: _Optional[_Union[Column, _Mapping]] = ..., k: _Optional[int] = ..., space: _Optional[str] = ..., model: _Optional[str] = ..., where: _Optional[_Union[Filter, _Mapping]] = ..., among: _Optional[_Union[Column, _Mapping]] = ..., exact: bool = ...) -> None: ...

class SelectRequest(_message.Message):
    __slots__ = ["among", "dry_run", "embeddings", "expires_in", "models", "name", "options", "pool", "seed", "size", "strategy", "where"]
    AMONG_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    EMBEDDINGS_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_IN_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    STRATEGY_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    among: Column
    dry_run: bool
    embeddings: str
    expires_in: float
    models: _containers.RepeatedScalarFieldContainer[str]
    name: str
    options: _struct_pb2.Struct
    pool: str
    seed: int
    size: int
    strategy: str
    where: Filter
    def __init__(self, pool: _Optional[str] = ..., size: _Optional[int] = ..., strategy: _Optional[str] = ..., models: _Optional[_Iterable[str]] = ..., where: _Optional[_Union[Filter, _Mapping]] = ..., among: _Optional[_Union[Column, _Mapping]] = ..., seed: _Optional[int] = ..., name: _Optional[str] = ..., expires_in: _Optional[float] = ..., dry_run: bool = ..., options: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., embeddings: _Optional[str] = ...) -> None: ...

class SetBudgetRequest(_message.Message):
    __slots__ = ["budget", "pool", "request_id"]
    BUDGET_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    budget: int
    pool: str
    request_id: str
    def __init__(self, pool: _Optional[str] = ..., request_id: _Optional[str] = ..., budget: _Optional[int] = ...) -> None: ...

class Strategy(_message.Message):
    __slots__ = ["multilabel", "name", "needs", "options", "summary"]
    MULTILABEL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NEEDS_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    multilabel: bool
    name: str
    needs: _containers.RepeatedScalarFieldContainer[str]
    options: _struct_pb2.Struct
    summary: str
    def __init__(self, name: _Optional[str] = ..., summary: _Optional[str] = ..., needs: _Optional[_Iterable[str]] = ..., options: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., multilabel: bool = ...) -> None: ...

class Table(_message.Message):
    __slots__ = ["facts", "fields", "progress"]
    class FactsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    FACTS_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    facts: _containers.ScalarMap[str, str]
    fields: _containers.RepeatedCompositeFieldContainer[Field]
    progress: float
    def __init__(self, fields: _Optional[_Iterable[_Union[Field, _Mapping]]] = ..., facts: _Optional[_Mapping[str, str]] = ..., progress: _Optional[float] = ...) -> None: ...

class View(_message.Message):
    __slots__ = ["among", "model", "pool", "seed", "where"]
    AMONG_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    among: Column
    model: str
    pool: str
    seed: int
    where: Filter
    def __init__(self, pool: _Optional[str] = ..., model: _Optional[str] = ..., where: _Optional[_Union[Filter, _Mapping]] = ..., among: _Optional[_Union[Column, _Mapping]] = ..., seed: _Optional[int] = ...) -> None: ...

class Written(_message.Message):
    __slots__ = ["changed", "waiting"]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    changed: int
    waiting: bool
    def __init__(self, changed: _Optional[int] = ..., waiting: bool = ...) -> None: ...
