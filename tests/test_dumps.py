"""Trainers' files and folders, through the command."""

from __future__ import annotations

import json
import pickle

import jsonschema
import numpy as np
import pytest
import torch

import logitdiff
from command import report, run
from policies import batch
from support import REAL_MODEL, ROOT

DUMPS = ROOT / "tests/dumps"
PROMPT = [7, 8, 9]


def rows(sides):
    return zip(sides["trainer"].tolist(), sides["sampler"].tolist(), strict=True)


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def nemo(path, sides):
    records = [
        {
            "content": [['half a \ud83d, and a "quote" ]']],
            "token_ids": [PROMPT + [1] * len(trainer)],
            "token_loss_mask": [[0] * 3 + [1] * len(trainer)],
            "sample_loss_mask": [1.0],
            "prev_logprobs": [[-30.0] * 3 + trainer],
            "generation_logprobs": [[0.0] * 3 + sampler],
        }
        for trainer, sampler in rows(sides)
    ]
    dropped = records[0] | {"sample_loss_mask": [0.0], "prev_logprobs": [[-50.0] * len(records[0]["token_ids"][0])]}
    return write_lines(path, [*records, dropped])


def prime(path, sides):
    records = [
        {
            "loss_mask": [False] + [True] * len(trainer),
            "rewards": [None],
            "trainer_logprobs": [None, *trainer],
            "inference_logprobs": [0.0, *sampler],
        }
        for trainer, sampler in rows(sides)
    ]
    return write_lines(path, records)


def samples(sides):
    return [
        {
            "tokens": torch.tensor(PROMPT + [1] * len(trainer)),
            "loss_masks": torch.ones(len(trainer), dtype=torch.int32),
            "log_probs": torch.tensor(trainer),
            "rollout_log_probs": sampler,
        }
        for trainer, sampler in rows(sides)
    ]


def slime(path, sides):
    torch.save({"format_version": 2, "samples": samples(sides)}, path)


def miles(path, sides):
    listed = samples(sides)
    torch.save({"rank": 0, "rollout_data": {key: [sample[key] for sample in listed] for key in listed[0]}}, path)


def openrlhf(path, sides):
    tensors = {"action_log_probs": sides["trainer"], "rollout_log_probs": sides["sampler"]}
    tensors = {key: np.pad(values, [(0, 0), (0, 3)], constant_values=-9) for key, values in tensors.items()}
    torch.save(tensors | {"action_mask": tensors["action_log_probs"] != -9}, path)


def swift(path, sides):
    tensors = {"old_per_token_logps": sides["trainer"], "rollout_per_token_logps": sides["sampler"]}
    torch.save(tensors | {"completion_mask": np.ones_like(sides["trainer"])}, path)


def whole_sequences(sides):
    """With a prompt before each response and padding after it. Column t is about token t."""
    tensors = {side: np.pad(values, [(0, 0), (3, 2)], constant_values=-9) for side, values in sides.items()}
    tensors["mask"] = tensors["trainer"] != -9
    tensors["sampler"] *= tensors["mask"]
    return tensors


def roll(path, sides):
    trainer, sampler, mask = whole_sequences(sides).values()
    torch.save({"old_log_probs": trainer[:, 1:], "infer_logprobs": sampler[:, 1:], "response_mask": mask}, path)


def areal(path, sides):
    trainer, sampler, mask = whole_sequences(sides).values()
    torch.save({"prox_logp": np.roll(trainer, -1, 1), "logprobs": sampler, "loss_mask": mask}, path)


def areal_after_its_advantages(path, sides):
    trainer, sampler, mask = (np.roll(values, -1, 1) for values in whole_sequences(sides).values())
    torch.save({"prox_logp": trainer, "logprobs": sampler, "loss_mask": mask, "tot_rewards": 0.0 * mask}, path)


def test_logprobs_that_areal_has_overwritten_are_no_pass(tmp_path):
    sides = batch((12, 40))
    areal_after_its_advantages(tmp_path / "dump", sides | {"sampler": sides["trainer"]})
    with pytest.raises(logitdiff.InputError, match=r"before actor\.compute_advantages"):
        logitdiff.rollouts(tmp_path / "dump")


def prime_with_supervised_samples(path, sides):
    records = [json.loads(line) for line in prime(path, sides).read_text().splitlines()]
    length = len(records[0]["loss_mask"])
    supervised = records[0] | {"inference_logprobs": [0.0] * length, "rl_weights": [0.0] * length}
    write_lines(path, [*(record | {"rl_weights": [0.5] * length} for record in records), supervised])


@pytest.mark.parametrize(
    "write",
    [
        nemo,
        prime,
        slime,
        miles,
        openrlhf,
        swift,
        roll,
        areal,
        areal_after_its_advantages,
        prime_with_supervised_samples,
    ],
)
def test_each_layout_gives_the_figures_of_its_arrays(write, tmp_path):
    sides = batch((12, 40))
    write(tmp_path / "dump", sides)
    expected = logitdiff.rollouts(**sides, mask=np.ones((12, 40))).metrics
    assert report("rollouts", tmp_path / "dump")["metrics"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["trl.pt", "verl.pkl", "skyrl.pkl"])
def test_dumps_that_the_trainers_own_code_wrote(name):
    saved = torch.load(DUMPS / "trl.pt")
    d = (saved["old_per_token_logps"] - saved["sampling_per_token_logps"])[saved["completion_mask"] == 1]
    found = report("rollouts", DUMPS / name, "--tokenizer", REAL_MODEL)
    assert (found["verdict"], found["metrics"]["positions"]) == ("noise", len(d))
    assert found["metrics"]["mean_abs_diff"] == pytest.approx(d.abs().mean().item(), rel=1e-5)
    assert found["layout"].lower() == name.split(".")[0] and any(map(str.isalpha, found["worst"][0]["context"]))
    jsonschema.validate(found, json.loads((ROOT / "docs/rollouts.schema.json").read_text()))


@pytest.mark.parametrize("has_gaps", [False, True])
def test_jagged_tensors_are_read_row_by_row(has_gaps, tmp_path):
    sides, lengths = batch((12, 40)), torch.arange(29, 41)
    mask = np.arange(40) < lengths.numpy()[:, None]

    def jagged(values):
        with_gaps = torch.nested.narrow(torch.from_numpy(values), 1, 0, lengths, layout=torch.jagged)
        return with_gaps if has_gaps else torch.nested.nested_tensor(list(with_gaps.unbind()), layout=torch.jagged)

    trainer, sampler = jagged(sides["trainer"]), jagged(sides["sampler"])
    torch.save(
        {"old_log_probs": trainer, "rollout_log_probs": sampler, "response_mask": jagged(mask)}, tmp_path / "dump"
    )
    expected = logitdiff.rollouts(**sides, mask=mask).metrics
    assert logitdiff.rollouts(tmp_path / "dump").metrics == expected
    assert logitdiff.rollouts(trainer=trainer, sampler=sampler, mask=jagged(mask)).metrics == expected


def test_a_torch_file_opens_whatever_the_length_of_its_name(tmp_path):
    sides = {side: torch.from_numpy(values) for side, values in batch((12, 40)).items()}
    for length in range(1, 64):
        torch.save(sides, tmp_path / f"{'a' * length}.pt")
        assert logitdiff.rollouts(tmp_path / f"{'a' * length}.pt").passed


def test_flags_name_the_keys_of_another_layout(tmp_path):
    sides = batch((12, 40))
    np.savez(tmp_path / "own.npz", ours=sides["trainer"], theirs=sides["sampler"], keep=np.tri(12, 40, 20))
    refusal = run("rollouts", tmp_path / "own.npz", expect=2).stderr
    assert "--trainer-key" in refusal and '"theirs"' in refusal
    flags = ["--trainer-key", "ours", "--sampler-key", "theirs", "--mask-key"]
    assert report("rollouts", tmp_path / "own.npz", *flags, "keep")["metrics"]["positions"] == np.tri(12, 40, 20).sum()
    assert 'no "kept"' in run("rollouts", tmp_path / "own.npz", *flags, "kept", expect=2).stderr


def test_a_dump_that_lacks_a_side_names_the_setting(tmp_path):
    (tmp_path / "dump").write_bytes(pickle.dumps({"old_log_probs": -np.ones((2, 5)), "response_mask": np.ones((2, 5))}))
    assert "calculate_log_probs=True" in run("rollouts", tmp_path / "dump", expect=2).stderr


def test_damaged_dumps_are_refused_with_their_place(tmp_path):
    text = prime(tmp_path / "dump", batch((3, 40))).read_text()
    first, second, _ = text.splitlines()
    damaged = {
        text[:-30]: "line 3: the file is truncated",
        "": "the file is empty",
        "[]": "it holds no sequences",
        f"{first}\n{second.replace('null, ', '')}": 'line 2: "inference_logprobs" has 41 values',
        f"{first}\n{{}}": "line 2: it has no trainer's and sampler's logprobs",
    }
    for contents, message in damaged.items():
        (tmp_path / "dump").write_text(contents)
        assert message in run("rollouts", tmp_path / "dump", expect=2).stderr


def job(folder, noises):
    for step, noise in enumerate(noises, 8):
        nemo(folder / f"train_data_step{step}.jsonl", batch((24, 64), step, noise))
    write_lines(folder / "val_data_step10.jsonl", [{"rewards": [1.0]}])
    (folder / "notes.json").write_text("{ not JSON")
    return folder


@pytest.mark.parametrize(
    ("noises", "first_step", "start"),
    [
        (np.linspace(0.03, 0.05, 20), None, "in all 20 steps"),
        ([0.03] * 4 + [0.1] * 3, 12, "from step 12 on"),
        ([0.03] * 4 + [0.1] + [0.03] * 2, 12, "in step 12"),
        ([0.02] * 5 + [*0.02 * 1.06 ** np.arange(30)], pytest.approx(17, abs=2), "from step"),
    ],
)
def test_a_job_is_held_against_its_earlier_steps(noises, first_step, start, tmp_path):
    found = report(
        "rollouts", job(tmp_path / "job", noises), "--html", tmp_path / "page", expect=int(first_step is not None)
    )
    assert found["summary"].startswith(start) and len(found["steps"]) == len(noises)
    assert [finding["first_step"] for finding in found["findings"]] == ([] if first_step is None else [first_step])
    assert "Skipped 2 files" in found["notes"][0]
    assert (tmp_path / "page").read_text().count('<svg class="plot"') == 3


def test_ranks_join_and_a_loud_one_is_named(tmp_path):
    for step in (9, 10):
        for rank in range(4):
            noise = 0.12 if (step, rank) == (10, 2) else 0.04
            prime(tmp_path / f"token_exports/step_{step}/rank_{rank}.jsonl", batch((12, 64), 4 * step + rank, noise))
    found = report("rollouts", tmp_path, expect=1)
    assert (found["findings"][0]["ranks"], found["findings"][0]["first_step"]) == ([2], 10)
    assert found["metrics"]["sequences"] == 48
    assert report("rollouts", tmp_path / "token_exports/step_9")["verdict"] == "noise"


def test_a_folder_with_a_broken_step_or_two_jobs_is_refused(tmp_path):
    last = job(tmp_path / "exp_1", [0.04] * 2) / "train_data_step9.jsonl"
    job(tmp_path / "exp_2", [0.04])
    assert "several jobs" in run("rollouts", tmp_path, expect=2).stderr
    last.write_text(last.read_text()[:-40])
    assert "train_data_step9.jsonl" in run("rollouts", tmp_path / "exp_1", expect=2).stderr


@pytest.mark.parametrize("stem", ["qwen2.5-7b_rollout_", "2026-12-25_iter", "epoch1_iter"])
def test_other_numbers_in_the_names_do_not_merge_the_steps(stem, tmp_path):
    for step in range(8):
        prime(tmp_path / f"{stem}{step}.jsonl", batch((12, 64), step, 0.04 if step < 5 else 0.12))
    assert logitdiff.rollouts(tmp_path).findings[0]["first_step"] == 5


def test_an_error_that_triples_slowly_is_no_pass(tmp_path):
    found = logitdiff.rollouts(job(tmp_path, 0.02 * 3 ** np.linspace(0, 1, 30)))
    assert not found.passed and "the job's first steps" in found.summary, found


@pytest.mark.parametrize("name", ["train_data_step12.jsonl", "train_data_step12_final.jsonl"])
@pytest.mark.parametrize("contents", ['{"prev_logprobs": [[-1.0, ', "[]"])
def test_a_half_written_step_is_no_pass_and_hides_no_failure(name, contents, tmp_path):
    (job(tmp_path / "sound", [0.03] * 4) / name).write_text(contents)
    run("rollouts", tmp_path / "sound", expect=2)
    (job(tmp_path / "failed", [0.03] * 3 + [0.1]) / name).write_text(contents)
    found = report("rollouts", tmp_path / "failed", expect=1)
    assert found["findings"][0]["first_step"] == 11 and "One dump could not be judged" in found["notes"][0]


def test_a_missing_rank_is_no_pass(tmp_path):
    for step, rank in np.ndindex(3, 3):
        if (step, rank) != (1, 2):
            prime(tmp_path / f"step_{step}/rank_{rank}.jsonl", batch((12, 64), 3 * step + rank))
    assert report("rollouts", tmp_path, expect=3)["summary"].startswith("step 1 has no dump of rank 2")
