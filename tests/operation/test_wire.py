"""Whatever bytes arrive, the answer is a clean error, and the server lives."""

import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from hypothesis import given, settings
from hypothesis import strategies as st

import shortlist
from shortlist.v1 import shortlist_pb2 as pb
from support import data
from support.servers import CUDA_BUILD, Served, channel_to, status_of

METHODS = pb.DESCRIPTOR.services_by_name["Shortlist"].methods
FUZZED = [method for method in METHODS if method.name not in ("DeletePool", "Backup", "Check")]
CLEAN = {"OK", "INVALID_ARGUMENT", "NOT_FOUND", "ALREADY_EXISTS", "FAILED_PRECONDITION", "ABORTED"}
CLEAN |= {"RESOURCE_EXHAUSTED"}
WORDS = ["", "m", "n", "id", "in", "=", "margin", "k_center", "append", "gradients", "proxy", "s"]
SCALARS = {
    Field.CPPTYPE_BOOL: st.booleans(),
    Field.CPPTYPE_DOUBLE: st.sampled_from([0.5, 1, 0]) | st.floats(),
    Field.CPPTYPE_ENUM: st.integers(0, 9),
    Field.CPPTYPE_INT32: st.sampled_from([0, 1, 2, -1, 2**31 - 1]),
    Field.CPPTYPE_INT64: st.sampled_from([0, 1, 2, 3, -1, 2**31, 2**63 - 1, -(2**63)]),
    Field.CPPTYPE_UINT32: st.sampled_from([0, 1, 2, 3, 2**32 - 1]),
    Field.CPPTYPE_STRING: st.sampled_from(WORDS) | st.text(max_size=3),
}


def valid_requests():
    ids, rows = {"integers": [1, 2]}, {"shape": [2, 2], "values": [0.5] * 4}
    where = {"any": [{"all": [{"field": "n", "operator": "in", "value": ids}]}]}
    everything = {
        "pool": "fuzzed",
        "view": {"pool": "fuzzed", "where": where},
        **dict.fromkeys(["ids", "labels", "classes", "among"], ids),
        **dict.fromkeys(["embeddings", "probabilities"], rows),
        **dict.fromkeys(["size", "k", "rate", "min_similarity"], 1),
        "model": "m",
        "stream": "s",
        "if_exists": "append",
        "where": where,
        "metadata": [{"name": "n", "column": ids}],
    }
    for method in FUZZED:
        fields = method.input_type.fields_by_name
        own = {name: value for name, value in everything.items() if name in fields}
        if method.name == "Select":
            own["embeddings"] = "pool"
        yield method.name, getattr(pb, method.input_type.name)(**own).SerializeToString()


REQUESTS = st.sampled_from(list(valid_requests()))


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """It is told its limit, as a container would, and the kernel holds it to that."""
    folder, cap = tmp_path_factory.mktemp("capped") / "data", 3 << 30
    with (
        Served(
            folder, "--memory", cap, prefix=["prlimit", f"--data={cap << CUDA_BUILD}"]
        ) as server,
        shortlist.connect(server.address, retry_for=0) as service,
        channel_to(server.address) as channel,
    ):
        x, p = data.vectors("normal", 40, 2), data.probabilities(40, 2)
        pools = [data.fill(service.create_pool(n), x, p, [5, 6]) for n in ("fuzzed", "bystander")]
        pools[0].add(range(40), metadata={"n": range(40)})
        pools[0].stream("s", 1)
        before = data.everything(pools[1])
        yield channel
        assert data.everything(pools[1]) == before
        assert not len(service.check())
        assert not [line for line in server.logged() if line["level"] == "error"]


def disturb(draw, message):
    """Sets, clears or extends one field, at any depth."""
    field = draw(st.sampled_from(list(message.DESCRIPTOR.fields)))
    value = getattr(message, field.name)
    if field.name == "pool" or draw(st.integers(0, 9)) == 9:
        return field.name == "pool" or message.ClearField(field.name)
    if field.message_type is None:
        new = draw(
            st.binary(max_size=16) if field.type == Field.TYPE_BYTES else SCALARS[field.cpp_type]
        )
        if not field.is_repeated:
            return setattr(message, field.name, new)
        return value.__setitem__(
            draw(st.sampled_from([slice(1), slice(-1, None), slice(0)])), [new]
        )
    if field.message_type.GetOptions().map_entry:
        value = value[draw(SCALARS[Field.CPPTYPE_STRING])]
    elif field.is_repeated:
        value = value[0] if value and draw(st.booleans()) else value.add()
    return disturb(draw, value)


@settings(max_examples=1200)
@given(REQUESTS, st.data())
def test_requests_that_are_nearly_right(capped, valid, choices):
    method = next(own for own in FUZZED if own.name == valid[0])
    request = getattr(pb, method.input_type.name).FromString(valid[1])
    for _ in range(choices.draw(st.integers(1, 3)) if method.input_type.fields else 0):
        disturb(choices.draw, request)
    code, text = status_of(capped, method.name, request.SerializeToString())
    assert code in CLEAN, (text, request)


@settings(max_examples=600)
@given(REQUESTS, st.integers(0, 300), st.integers(0, 300), st.binary(max_size=6))
def test_requests_that_are_cut_or_overwritten(capped, valid, start, length, noise):
    method, payload = valid
    start %= len(payload) + 1
    code, text = status_of(capped, method, payload[:start] + noise + payload[start + length :])
    assert code in CLEAN, text


def nested(numbers, payload):
    """`payload` as a field of a field, from the outside in."""
    for number in reversed(numbers):
        header = pb.Array(data=payload).SerializeToString()[1 : -len(payload)]
        payload = bytes([number << 3 | 2]) + header + payload
    return payload


def deep_options(levels):
    payload = b"\x08\x00"
    for _ in range(levels):
        payload = nested([6, 1], payload)
    return nested([11, 1, 2], payload)


MOST = 21 << 20
OVERSIZED = {
    "past the limit": ("Add", lambda: bytes(65 << 20), "larger than max"),
    "too many to parse": ("Add", lambda: b"\x32\x00" * (31 << 20), "memory"),
    "empty fields": ("Add", lambda: b"\x32\x00" * (MOST // 2), "entries in metadata"),
    "empty strings": ("Add", lambda: nested([4], b"\x22\x00" * (MOST // 2)), "in one message"),
    "missing rows": ("Label", lambda: nested([4, 6], bytes(MOST)), "in one message"),
    "axes": ("Add", lambda: nested([5, 1], b"\x01" * MOST), "axes"),
    "clauses": ("Select", lambda: nested([5], b"\x0a\x00" * (MOST // 2)), "clauses"),
    "conditions": ("Map", lambda: nested([1, 3, 1], b"\x0a\x00" * (MOST // 2)), "conditions"),
    "models": ("Select", lambda: b"\x22\x00" * (MOST // 2), "entries in models"),
    "a name": ("Select", lambda: nested([3], b"a" * MOST), "characters"),
    "options": ("Select", lambda: nested([11, 1, 2, 6], b"\x0a\x00" * (1 << 22)), "options"),
    "nesting": ("Select", lambda: deep_options(2000), "not a valid"),
    "a shape": (
        "Add",
        lambda: pb.AddRequest(embeddings={"shape": [0, 2**32 - 1, 2**32 - 1]}).SerializeToString(),
        "would not fit",
    ),
}


@pytest.mark.parametrize("case", OVERSIZED)
def test_oversized_requests_are_refused_by_name(capped, case):
    method, payload, message = OVERSIZED[case]
    pool = nested([1] * (1 + (method == "Map")), b"fuzzed")
    code, text = status_of(capped, method, pool + payload())
    assert code in ("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED")
    assert message in text
