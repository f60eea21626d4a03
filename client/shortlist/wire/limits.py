"""Every stated limit. The contract in proto/ and docs/limits.md repeat them for users."""

MESSAGE_BYTES = 64 << 20
CHUNKS_IN_FLIGHT = 8
COLUMN_VALUES = 10_000_000  # in one message
OPTIONS_BYTES = 1 << 16
NAME_CHARACTERS = 256
KEY_BYTES = 1024  # an id, a label or a class
TEXT_BYTES = 1 << 20
DIMENSIONS = 16_384
CLASSES = 65_536
MEMBERS = 1024
FIELDS = 256  # metadata fields of a pool, or scores of a model
CONDITIONS = 256
BATCH_SIZE = 1_000_000
NEIGHBOURS = 1024
SEARCH_RESULTS = 10_000_000
CLUSTERS = 65_536
WINDOW = 100_000
WORLD_SIZE = 4096
MAGNITUDE = 1e15  # its square, summed a few times, still fits float32
