"""decode.py LAYERS: one decoding step of a model of Llama 3 8B's shape, for `warpsim capture --profiled`.

The weights are random. Eight sequences have 512 tokens each in the cache.
"""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM

SEQUENCES, CONTEXT, VOCABULARY = 8, 512, 128256


@torch.no_grad()
def main(layers: int) -> None:
    torch.manual_seed(1)
    torch.set_default_dtype(torch.bfloat16)
    torch.set_default_device("cuda")
    shape = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8}
    model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=layers, vocab_size=VOCABULARY, **shape)).eval()
    cache = model(torch.randint(VOCABULARY, (SEQUENCES, CONTEXT)), logits_to_keep=1).past_key_values
    tokens = torch.randint(VOCABULARY, (SEQUENCES, 1))
    for is_profiled in [False, True]:
        if is_profiled:
            torch.cuda.profiler.start()
        model(tokens, past_key_values=cache)
        cache.crop(-1)
        torch.cuda.synchronize()
    torch.cuda.profiler.stop()


if __name__ == "__main__":
    main(int(sys.argv[1]))
