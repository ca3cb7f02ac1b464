"""Training as plainly as it can be written: one replica, autograd, `torch.optim.SGD`, float64."""

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector

from steadyfit.base.random_streams import shuffled, stream


def fit(parameters, mean_loss, sgd, epochs_of_batches):
    """`epochs_of_batches` lists, for each epoch, its batches. A batch is a list of groups, and a group a list of
    chunks of row numbers. `mean_loss(rows, epoch)` is called for each chunk.
    """
    optimizer = torch.optim.SGD(
        parameters,
        lr=sgd.learning_rate,
        momentum=sgd.momentum,
        nesterov=sgd.nesterov and sgd.momentum > 0,
        weight_decay=sgd.weight_decay,
    )
    for epoch, batches in epochs_of_batches.items():
        for batch in batches:
            sizes = [sum(map(len, group)) for group in batch]
            if not sum(sizes):
                continue
            total = [torch.zeros_like(parameter) for parameter in parameters]
            for group, size in zip(batch, sizes, strict=True):
                if not size:
                    continue
                optimizer.zero_grad()
                for rows in filter(len, group):
                    (mean_loss(rows, epoch) * len(rows) / size).backward()
                if sgd.clipping:
                    torch.nn.utils.clip_grad_norm_(parameters, sgd.clipping.max_norm)
                for summed, parameter in zip(total, parameters, strict=True):
                    summed += 0 if parameter.grad is None else parameter.grad * size / sum(sizes)
            for summed, parameter in zip(total, parameters, strict=True):
                parameter.grad = summed
            optimizer.step()


def plan(subsets, replica, sgd, seed, epochs=None, norm_batch=None):
    """What `fit` takes. Cut from all slots, at twice the size under halves, and only then thinned to the replica."""
    kept = subsets.kept[replica]
    rows = np.broadcast_to(subsets.rows, subsets.kept.shape)[replica]
    stretch = subsets.slots_per_row
    batch = group = sgd.batch_size * stretch if sgd.batch_size else len(kept)
    if sgd.clipping and sgd.clipping.kind != "batch":
        group = 1 if sgd.clipping.kind == "sample" else sgd.clipping.group_size * stretch
    chunk = norm_batch * stretch if norm_batch else group

    def batches(epoch):
        order = shuffled(stream(seed, "batches", epoch), len(kept)) if batch < len(kept) else np.arange(len(kept))
        return [
            [[rows[s[kept[s]]] for s in chunked(g, chunk)] for g in chunked(b, group)] for b in chunked(order, batch)
        ]

    return {epoch: batches(epoch) for epoch in epochs or range(1, sgd.epochs + 1)}


def chunked(array, size):
    return [array[start : start + size] for start in range(0, len(array), size)]


def train_linear(x, y, classes, sgd, epochs_of_batches, start=None):
    x, y = torch.from_numpy(x).double(), torch.from_numpy(y)
    model = torch.nn.Linear(x.shape[1], classes).double()
    start = np.zeros(classes * (x.shape[1] + 1)) if start is None else start
    torch.nn.utils.vector_to_parameters(torch.tensor(start).double(), model.parameters())
    fit(list(model.parameters()), lambda rows, _: cross_entropy(model(x[rows]), y[rows]), sgd, epochs_of_batches)
    return parameters_to_vector(model.parameters()).detach().numpy()


def predict(vector, x, classes):
    """Logits from a model's public layout: the weight matrix row by row, then the bias."""
    return x.astype(np.float64) @ vector[:-classes].reshape(classes, -1).T + vector[-classes:]
