"""Runs a module over a loader, and streams its outputs to a pool."""

import itertools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from shortlist import InvalidInput, Pool
from shortlist.progress import progress
from shortlist.torch.calling import (
    Committee,
    as_classes,
    call_with,
    each_tensor,
    evaluating,
    logits_of,
    pooled,
)

_SUM_TOLERANCE = 0.005  # rows of bfloat16 are off by up to 0.004
_NOT_INPUTS = ("id", "label", "labels")


@dataclass(frozen=True)
class Step:
    """One minibatch of `push_outputs`, just after the module has run on it.

    Your `scores` and `gradient_embeddings` functions are called with this.

    Attributes:
        inputs: What the module was called with, on its device.
        logits: (rows, classes), or (rows, members, classes) for a committee. With `logits=False` it
            is the module's output as it came.
        embeddings: (rows, width) in float32, or None with `embeddings=False`.
    """

    inputs: Any
    logits: Tensor
    embeddings: Tensor | None


class WithIds(Dataset[Any]):
    """Wraps a dataset so that its items are `(id, item)`, which `push_outputs` needs.

    Args:
        dataset: Any dataset with a length that can be indexed.
        ids: The pool's id for each item. The default is their positions: 0, 1, ...

    Raises:
        InvalidInput: There is not one id for each item.

    Example:
        >>> WithIds(["a cat", "a dog"], ids=[7, 9])[1]
        (9, 'a dog')
    """

    def __init__(self, dataset: Any, ids: Sequence[Any] | None = None) -> None:
        self._dataset = dataset
        self._ids = range(len(dataset)) if ids is None else list(ids)
        if len(self._ids) != len(dataset):
            raise InvalidInput(f"there are {len(self._ids):,} ids for {len(dataset):,} items.")

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._ids[index], self._dataset[index]


def ids_and_inputs(batch: Any) -> tuple[Any, Any]:
    """Unpacks a minibatch: (ids, inputs, ...), (ids, (inputs, targets)) or a mapping with "id"."""
    if isinstance(batch, Mapping):
        ids, inputs = batch.get("id"), batch
    else:
        ids, inputs = (
            batch[:2] if isinstance(batch, tuple | list) and len(batch) > 1 else (None, None)
        )
        inputs = inputs[0] if isinstance(inputs, tuple | list) else inputs
    if ids is None or (isinstance(ids, Tensor) and (ids.ndim != 1 or ids.is_floating_point())):
        raise InvalidInput(
            "the loader's batches have no ids. Wrap its dataset in WithIds(dataset, ids), give "
            'them an "id" key, or pass unpack=.'
        )
    if isinstance(inputs, Mapping):
        inputs = {name: value for name, value in inputs.items() if name not in _NOT_INPUTS}
    return ids, inputs


@torch.no_grad()
def push_outputs(
    pool: Pool,
    module: nn.Module,
    loader: Iterable[Any],
    model: str,
    *,
    logits: bool = True,
    embeddings: bool | nn.Module = True,
    scores: Mapping[str, Callable[[Step], Tensor]] | None = None,
    gradient_embeddings: Callable[[Step], Tensor] | None = None,
    classes: Any = None,
    if_exists: Literal["error", "append", "replace"] = "error",
    autocast: torch.dtype | None = None,
    unpack: Callable[[Any], tuple[Any, Any]] = ids_and_inputs,
    distributed: bool = True,
    timeout: float | None = 600,
) -> None:
    """Runs a module over a loader, and stores its logits and embeddings in a pool as a model.

    It holds only a few minibatches in memory. The module runs in evaluation mode and without
    gradients, and each layer gets its mode back afterwards. Inputs move to the module's device.

    Outputs whose rows sum to 1 are taken for probabilities. A single output is taken for the logit
    of the second of two classes, if `classes` or the pool's labels say that there are two.

    Args:
        pool: The pool, which must already have these samples.
        module: Your network or committee, perhaps compiled or wrapped for parallel training. It
            returns logits, a tuple that starts with them, or a mapping with "logits", as
            Hugging Face's models do.
        loader: Minibatches of `(ids, inputs, ...)` or `(ids, (inputs, targets))`, as `WithIds`
            gives. Or mappings with an "id" key, whose other keys, apart from "label" and
            "labels", are the module's keyword arguments.
        model: The name to store the outputs under.
        logits: True by default. Pass False if the outputs are not classes, as in a regression.
        embeddings: True, the default, pushes the input of the last linear layer to run. A layer
            pushes that layer's input, and False pushes none. Tokens or pixels are averaged.
        scores: `{name: function}`, where each function maps a `Step` to (rows,) scores.
        gradient_embeddings: A function from a `Step` to (rows, dimensions).
        classes: The label that each column of the logits stands for. The default is 0, 1, ...
        if_exists: "error" (the default), "replace" or "append", as in `shortlist.Pool.push`.
        autocast: A type for mixed precision, such as `torch.bfloat16`. By default it is off.
        unpack: A function from a minibatch to `(ids, inputs)`, for a loader of another form.
            Inputs that are a tuple or a mapping are passed as several arguments.
        distributed: By default, under `torch.distributed`, every rank must call this with its
            share of the samples. Pass False to push from one rank alone.
        timeout: Seconds to wait for the other ranks. The default is 600, and None is no limit.

    Raises:
        InvalidInput: The minibatches have no ids, no layer gives an embedding, or the module has
            one output and it is not known that there are two classes.
        NotFound: An id is not in the pool.
        Conflict: The name is taken.
        Timeout: Some ranks did not push in time.
        UploadLost: The server restarted meanwhile. Call it again.

    Example:
        >>> length = lambda step: step.embeddings.norm(dim=1)
        >>> push_outputs(pool, network, loader, "round-2", scores={"length": length})
        >>> len(pool.select(5, "score", score="length"))
        5
    """
    module, plain = _unwrapped(module)
    device = next(itertools.chain(module.parameters(), module.buffers()), torch.empty(0)).device
    members = plain.members if logits and isinstance(plain, Committee) else None
    part = None
    if distributed and torch.distributed.is_available() and torch.distributed.is_initialized():
        part = torch.distributed.get_rank(), torch.distributed.get_world_size()

    with ExitStack() as stack:
        writer = stack.enter_context(
            pool.writer(
                model,
                classes=classes,
                members=members,
                part=part,
                timeout=timeout,
                if_exists=if_exists,
            )
        )
        stack.enter_context(evaluating(module))
        if embeddings is not False and "torch._dynamo" in sys.modules:
            # Code that is already compiled would skip the hook that reads the embeddings.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        multilabel = pool.task == "multilabel"
        checked = not logits or multilabel or classes is not None
        ends_in_softmax = None
        advance = stack.enter_context(progress("push", _rows_of(loader)))
        layer = embeddings if isinstance(embeddings, nn.Module) else None
        for batch in loader:
            ids, inputs = unpack(batch)
            inputs = each_tensor(inputs, lambda tensor: tensor.to(device))
            with torch.autocast(device.type, autocast) if autocast else nullcontext():
                if embeddings is True and layer is None:
                    layer = _last_linear(module, inputs)
                step = _run(module, inputs, layer)
                if not checked and (step.logits.ndim == 1 or step.logits.shape[-1] == 1):
                    _require_two_classes(pool)
                checked = True
                if logits and not multilabel and ends_in_softmax is not False:
                    step, ends_in_softmax = _without_softmax(step, ends_in_softmax)
                if logits:
                    step = replace(step, logits=as_classes(step.logits, multilabel))
                writer.write(
                    ids,
                    logits=step.logits if logits else None,
                    embeddings=step.embeddings,
                    gradient_embeddings=gradient_embeddings(step) if gradient_embeddings else None,
                    scores={name: score(step) for name, score in (scores or {}).items()},
                )
            advance(len(step.logits))


def _unwrapped(module: nn.Module) -> tuple[nn.Module, nn.Module]:
    """Returns the module to run, and the user's module without any wrapper.

    The first has no parallel wrapper, since ranks may have different numbers of minibatches, and
    each replica would call the hook. It keeps a `torch.compile` wrapper, unless that is outside a
    parallel one.
    """
    inner = module
    while True:
        if isinstance(inner, nn.parallel.DistributedDataParallel | nn.DataParallel):
            module = inner = inner.module
        elif isinstance(uncompiled := getattr(inner, "_orig_mod", None), nn.Module):
            inner = uncompiled
        else:
            return module, inner


def _without_softmax(step: Step, expected: bool | None) -> tuple[Step, bool]:
    """Turns outputs that are probabilities back into logits, and says whether they were.

    Some modules end in a softmax, and the server's softmax would then flatten their outputs.
    """
    outputs = step.logits.float()
    found = (
        outputs.ndim > 1
        and outputs.shape[-1] > 1
        and bool((outputs >= 0).all() and ((outputs.sum(-1) - 1).abs() < _SUM_TOLERANCE).all())
    )
    if expected and not found:
        raise InvalidInput("the module's first outputs were probabilities, but later ones are not.")
    tiny = torch.finfo(outputs.dtype).tiny
    return replace(step, logits=outputs.clamp(min=tiny).log()) if found else step, found


def _require_two_classes(pool: Pool) -> None:
    if len(pool.labels()["label"].unique()) != 2:
        raise InvalidInput(
            "the module has one output, and the pool's labels are not of two classes. If it is a "
            "logit, pass classes=[NEGATIVE, POSITIVE]. If it is a regression, pass logits=False, "
            "with an uncertainty in scores=."
        )


def _rows_of(loader: Iterable[Any]) -> int | None:
    sampler = getattr(loader, "sampler", None)
    return len(sampler) if isinstance(sampler, Sized) else None


def _last_linear(module: nn.Module, inputs: Any) -> nn.Module:
    """The last linear layer to run. It takes a trial run, as layers are declared in any order."""
    ran: list[nn.Module] = []
    with ExitStack() as hooks:
        for layer in module.modules():
            if isinstance(layer, nn.Linear):
                hook = layer.register_forward_pre_hook(lambda linear, _: ran.append(linear))
                hooks.enter_context(hook)
        call_with(module, inputs)
    if not ran:
        raise InvalidInput(
            "the module ran no nn.Linear whose input could be the embedding. "
            "Pass embeddings=LAYER, or embeddings=False."
        )
    return ran[-1]


def _run(module: nn.Module, inputs: Any, layer: nn.Module | None) -> Step:
    seen: list[Tensor] = []

    def capture(hooked: nn.Module, given: tuple[Any, ...]) -> None:
        seen.append(pooled(given[0].to(torch.float32, copy=True), isinstance(hooked, nn.Linear)))

    with nullcontext() if layer is None else layer.register_forward_pre_hook(capture):
        logits = logits_of(call_with(module, inputs))
    if layer is not None and not seen:
        raise InvalidInput("the layer given as embeddings= did not run. Pass one that does.")
    # MC dropout and Bayes-by-backprop run the layer once for each member.
    return Step(inputs, logits, torch.stack(seen).mean(0) if seen else None)
