"""The files that hold one trained ensemble."""

from pathlib import PurePath

import pandas as pd

from data_schemas import Output
from rnn import Ensemble

_CURVES = {
    "network": "The network's place in networks.npz, from 0.",
    "combination": "Which set of classes it learnt; see sequences.tsv.",
    "epoch": "Passes over the training set so far.",
    "set": "train or test.",
    "loss": "Mean cross-entropy, in nats.",
    "accuracy": "The share of sequences answered wholly right; for a predictor, running free from the cue.",
    "continuation_loss": "Mean cross-entropy after a predictor's cue. For other models it equals the loss.",
    "letter_accuracy": "The share of single answers that are right, given the true letters so far.",
}
_SEQUENCES = {
    "combination": "Which set of classes the sequence belongs to.",
    "sequence": "Its letters, between spaces.",
    "label": "Its class.",
    "split": "train or test.",
    "output": "The classifier's output unit for that class, from 0.",
    "inputs": "The input unit of each letter, from 0.",
}


def write_ensemble(out: Output, ensemble: Ensemble, folder: str = ".") -> None:
    """Write the weights, the learning curves and the sequences."""
    if out.path is None:
        return
    ensemble.write_networks(out, PurePath(folder, "networks.npz").as_posix())
    out.write_table(PurePath(folder, "curves.tsv"), ensemble.curves(), _CURVES)
    frames = []
    for combination in range(len(ensemble.experiment.class_sets)):
        data = ensemble.experiment.data(combination)
        inputs = [" ".join(map(str, row)) for row in data.letters.tolist()]
        frames.append(data.to_frame().assign(combination=combination, output=data.labels, inputs=inputs))
    out.write_table(PurePath(folder, "sequences.tsv"), pd.concat(frames)[list(_SEQUENCES)], _SEQUENCES)
