"""Published architectures in plain `torch.nn`.

Importing `transformers` or constructing a `torch.optim` optimiser would add seconds to every run.
"""
