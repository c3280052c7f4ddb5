"""Inference accuracy by session of 1,000 learners at the simulator's medians, with no missed trials."""

import gsr
from benchmarks.timing import print_table


def accuracy(name: str) -> list[float]:
    medians = {parameter.name: parameter.typical for parameter in gsr.get_model(name).parameters}
    events = gsr.simulate_study(gsr.get_model(name, medians), gsr.Task(miss_rate=0), 1000).events
    return gsr.inference_accuracy(events, ["instance"])["accuracy"].tolist()


if __name__ == "__main__":
    print_table(("Model", "Session 1", "2", "3", "4"), ((f"`{name}`", *accuracy(name)) for name in ("gsr", "sr")))
