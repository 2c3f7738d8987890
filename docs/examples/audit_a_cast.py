import torch
from transformers import AutoModelForCausalLM

import ropekit

live = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
print(ropekit.audit(live.to(torch.bfloat16)))
