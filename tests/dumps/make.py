#!/usr/bin/env python3
"""Write the dumps beside this script with the trainers' own code.

    make.py      needs Python 3.12, torch, transformers, trl, verl and skyrl

One step of TRL's GRPO on a tiny Llama, sampled in bf16 at a temperature of 0.8, is saved as TRL holds it. verl and
SkyRL need GPUs to train, so the same batch is put into their containers, which they then save.
"""

import copy
import tempfile
from pathlib import Path

import torch
from datasets import Dataset
from skyrl.backends.skyrl_train.training_batch import TrainingInputBatch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from trl import GRPOConfig, GRPOTrainer
from verl.protocol import DataProto

HERE = Path(__file__).parent
TEMPERATURE = 0.8


def sample(prompts, trainer):
    sampler = copy.deepcopy(trainer.model).bfloat16().eval()
    rollouts = {"prompt_ids": [], "completion_ids": [], "logprobs": []}
    for number, ids in enumerate(trainer.processing_class(prompts).input_ids):
        settings = {"do_sample": True, "temperature": TEMPERATURE, "top_k": 0, "max_new_tokens": 20 + number}
        done = sampler.generate(torch.tensor([ids]), **settings, output_scores=True, return_dict_in_generate=True)
        rollouts["prompt_ids"].append(ids)
        rollouts["completion_ids"].append(done.sequences[0, len(ids) :].tolist())
        logprobs = sampler.compute_transition_scores(done.sequences, done.scores, normalize_logits=True)
        rollouts["logprobs"].append(logprobs[0].tolist())
    return rollouts


class SavingTrainer(GRPOTrainer):
    def _generate_and_score_completions(self, inputs):
        batch = super()._generate_and_score_completions(inputs)
        torch.save(batch, HERE / "trl.pt")
        return batch


def train_one_step():
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.3, **sizes))
    with tempfile.TemporaryDirectory() as folder:
        settings = {"num_generations": 4, "per_device_train_batch_size": 8, "num_iterations": 2, "max_steps": 1}
        config = GRPOConfig(folder, temperature=TEMPERATURE, use_cpu=True, bf16=False, report_to="none", **settings)
        SavingTrainer(
            model,
            lambda completions, **_: [float(len(text)) for text in completions],
            config,
            Dataset.from_dict({"prompt": ["Why is the sky blue?", "A hash table is"]}),
            processing_class=tokenizer,
            rollout_func=sample,
        ).train()


train_one_step()
batch = torch.load(HERE / "trl.pt")
trainer, sampler, mask = (batch[key] for key in ("old_per_token_logps", "sampling_per_token_logps", "completion_mask"))
ids = torch.cat([batch["prompt_ids"], batch["completion_ids"]], 1)
attended = torch.cat([batch["prompt_mask"], mask], 1)

tensors = {"old_log_probs": trainer, "rollout_log_probs": sampler, "response_mask": mask.bool()}
DataProto.from_dict({"input_ids": ids, "attention_mask": attended, **tensors}).save_to_disk(HERE / "verl.pkl")
tensors = {"action_log_probs": trainer, "rollout_logprobs": sampler, "loss_mask": mask.bfloat16()}
TrainingInputBatch({"sequences": ids, "attention_mask": attended, **tensors}).save(HERE / "skyrl.pkl")
