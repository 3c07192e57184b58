"""Write the bundled weights of `small`: a trained student's tensors without those of its backbone.

python benchmarks/bundle_small.py RUN/student.safetensors
"""

import sys

from safetensors.torch import load_file, save_file

from pseudotrack.networks.tiny.network import SMALL_WEIGHTS

if __name__ == "__main__":
    tensors = load_file(sys.argv[1])
    save_file(
        {name: each for name, each in tensors.items() if not name.startswith("backbone.")}, SMALL_WEIGHTS
    )
