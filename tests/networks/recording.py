"""Looking at a network's intermediate results."""

from collections import defaultdict


def record(network, *modules):
    """The first argument and the output of every later call of these modules, as lists by name."""
    inputs, outputs = defaultdict(list), defaultdict(list)
    for name in modules:

        def keep(_, arguments, output, name=name):
            inputs[name].append(arguments[0])
            outputs[name].append(output)

        network.get_submodule(name).register_forward_hook(keep)
    return inputs, outputs
