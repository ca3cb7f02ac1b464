"""Training as plainly as it can be written: one replica, autograd, `torch.optim.SGD`, float64."""

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector


def train_one(x, y, classes, training, epochs_of_batches):
    """`epochs_of_batches` lists, for each epoch, its batches; a batch is a list of groups of row numbers."""
    x, y = torch.from_numpy(x).double(), torch.from_numpy(y)
    model = torch.nn.Linear(x.shape[1], classes).double()
    parameters = list(model.parameters())
    for parameter in parameters:
        torch.nn.init.zeros_(parameter)
    optimizer = torch.optim.SGD(
        parameters,
        lr=training.learning_rate,
        momentum=training.momentum,
        nesterov=training.nesterov and training.momentum > 0,
        weight_decay=training.weight_decay,
    )
    for batches in epochs_of_batches:
        for batch in batches:
            groups = [group for group in batch if len(group)]
            if not groups:
                continue
            optimizer.zero_grad()
            for group in groups:
                gradients = torch.autograd.grad(cross_entropy(model(x[group]), y[group]), parameters)
                norm = parameters_to_vector(gradients).norm().item()
                clip = training.clipping.max_norm / max(norm, training.clipping.max_norm) if training.clipping else 1
                for parameter, gradient in zip(parameters, gradients, strict=True):
                    share = gradient * clip * len(group) / sum(map(len, groups))
                    parameter.grad = share if parameter.grad is None else parameter.grad + share
            optimizer.step()
    return parameters_to_vector(parameters).detach().numpy()


def predict(vector, x, classes):
    """Logits from a model's public layout: the weight matrix row by row, then the bias."""
    return x.astype(np.float64) @ vector[:-classes].reshape(classes, -1).T + vector[-classes:]
