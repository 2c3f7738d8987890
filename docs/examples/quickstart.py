import torch

import ropekit

model = ropekit.load("HuggingFaceTB/SmolLM2-135M-Instruct")  # or a path, a dict or a config
q, k = torch.ones(1, 9, 4, 64), torch.ones(1, 3, 4, 64)  # or NumPy's arrays, or MLX's
q, k = model.layers[0].rotate(q, k, torch.arange(100_000, 100_004), layout="bhtd")
print(q[0, 0, 0, 0])  # cos 100000 - sin 100000 = -1.0351
