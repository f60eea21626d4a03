"""The machine: devices, threads, matrix products, the GPU's cache, and loading FAISS."""

from shortlist_index.backend.arrays import (
    HELD_NUMBERS,
    TILE_NUMBERS,
    Floats,
    Ints,
    Mask,
    fixed_sample,
    largest,
    places_within,
    positions_by_value,
    tiles,
)
from shortlist_index.backend.device import (
    CPU,
    choose_device,
    device_tiles,
    each_tile,
    is_out_of_gpu_memory,
    prepare_gpu,
    smallest,
    true_places,
)
from shortlist_index.backend.faiss_loader import faiss_serves, gpu_resources, has_faiss, load_faiss
from shortlist_index.backend.gpu_cache import GPU_CACHES, Blocked
from shortlist_index.backend.products import (
    Int8Product,
    has_fast_bfloat16,
    has_fast_int8,
    inner_products,
    packed,
)
from shortlist_index.backend.threads import in_parallel
