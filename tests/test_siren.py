"""Siren's cached steps against an uncached pass over its stored tensors, and its manifest's refusals."""

import hashlib
import json
import os
import shutil

import pytest
import torch
import transformers
from conftest import exact
from safetensors.torch import load_file, save_file
from torch.nn import functional as F

from plancritic import PlancriticError

WIDTH, HEAD = 64, 16


class Uncached:
    """One expert, for one clip, in the plainest terms."""

    def __init__(self, folder, first):
        self.weights, self.first = load_file(folder / f"expert_{first}.safetensors"), first

    def linear(self, name, x):
        return F.linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def norm(self, name, x):
        return x / (x.square().mean(-1, keepdim=True) + 1e-5).sqrt() * self.weights[f"{name}.weight"]

    def attention(self, name, parts, causal):
        heads = [part.unflatten(-1, (-1, HEAD)).transpose(-2, -3) for part in parts]
        mixed = F.scaled_dot_product_attention(*heads, is_causal=causal, enable_gqa=True)
        return self.linear(f"{name}.output", mixed.transpose(-2, -3).flatten(-2))

    def block(self, name, x, text=None):
        place = torch.arange(WIDTH)
        x = x + (torch.arange(x.shape[-2])[:, None] / 1e4 ** (place // 2 * 2 / WIDTH) + place % 2 * torch.pi / 2).sin()
        own, own_norm = f"{name}.attention", f"{name}.attention_norm"
        if text is not None:
            own, own_norm, cross = f"{name}.self_attention", f"{name}.self_norm", f"{name}.cross_attention"
            query = self.linear(f"{cross}.query", self.norm(f"{name}.cross_norm", x))
            x = x + self.attention(cross, [query, *self.linear(f"{cross}.key_value", text).chunk(2, -1)], False)
        x = x + self.attention(own, self.linear(f"{own}.qkv", self.norm(own_norm, x)).split([64, 32, 32], -1), True)
        gate, value = self.linear(f"{name}.feed_forward.gate_value", self.norm(f"{name}.ffn_norm", x)).chunk(2, -1)
        return x + self.linear(f"{name}.feed_forward.down", F.silu(gate) * value)

    def logits(self, codes, text):
        """[T, 2, V] for codes [12, T]."""
        names = [f"codebooks.layers.{codebook}" for codebook in range(12)]
        vectors = [self.weights[f"{name}.codebook.weight"][row] for name, row in zip(names, codes, strict=True)]
        pairs = zip(names, vectors, strict=True)
        embedded = torch.stack([self.linear(f"{n}.projector", self.linear(f"{n}.dac_out", v)) for n, v in pairs])
        x = torch.cat([self.weights["sos"][0], embedded.sum(0)[:-1]])
        for layer in range(2):
            x = self.block(f"spatial_blocks.{layer}", x, text)
        before = self.linear("prompt_summary", text.mean(0)) + embedded[: self.first].sum(0)
        x = torch.stack([self.norm("spatial_norm", x), before, before + embedded[self.first]], 1)
        for layer in range(2):
            x = self.block(f"factorized_blocks.{layer}", x)
        x = self.norm("factorized_norm", x)
        return torch.stack([self.linear(f"heads.{head}", x[:, head + 1]) for head in range(2)], 1)


@pytest.mark.parametrize("lengths", [[5], [30, 4]], ids=["folded", "unfolded and padded"])
@pytest.mark.parametrize("given", [0, 33])
@torch.inference_mode()
def test_logits_after_a_prefill_a_prune_and_a_fork_equal_an_uncached_pass(siren, lengths, given):
    torch.manual_seed(0)
    texts, rows = [torch.randn(length, 16) for length in lengths], 2 * len(lengths)
    state, codes = exact(siren).generator.decoder.stepper(texts, 2, 1, 40), torch.randint(1024, (rows, 12, given + 4))
    previous, logits = F.pad(codes, (1, 0), value=1024).mT, torch.zeros(rows, 4, 12, 1024)
    for frame in range(4):
        if frame == 2:
            state.select(parents := torch.arange(rows) | 1)
            for tensor in (previous[:, : given + 3], codes[..., : given + 2], logits):
                tensor[:] = tensor[parents]
        state.cache.reserve(given + 4)

        def choose(found, codebooks, frame=frame):
            logits[:, frame, codebooks] = found
            return codes[:, codebooks, given + frame]

        tokens = previous[:, given + frame if frame else 0 : given + frame + 1]
        state.draw(state.step(tokens)[0], choose)
        state.cache.move_on(tokens.shape[1])
    experts = [Uncached(siren, first) for first in range(0, 12, 2)]
    for row in range(rows):
        expected = torch.cat([expert.logits(codes[row], texts[row // 2]) for expert in experts], 1)
        torch.testing.assert_close(logits[row], expected[given:], atol=1e-4, rtol=0)


@torch.inference_mode()
def test_the_text_is_claps_last_states_and_the_audio_dacs(siren):
    pipeline, clap = exact(siren / "manifest.json"), siren / "text_encoder"
    ids = transformers.AutoTokenizer.from_pretrained(clap)("rain", return_tensors="pt")
    states = transformers.ClapModel.from_pretrained(clap).text_model(**ids).last_hidden_state[0]
    torch.testing.assert_close(pipeline.generator.text_states("rain", 20), states)
    clip = pipeline.generate("rain", duration=0.4, normalize="none")
    audio = transformers.DacModel.from_pretrained(siren / "codec").decode(audio_codes=torch.tensor(clip.codes)[None])[0]
    assert (clip.audio.shape, clip.codes.shape, clip.tokens) == ((6400,), (12, 20), 20)
    torch.testing.assert_close(torch.from_numpy(clip.audio[:-8]), audio[0])


def test_guidance_and_an_overlong_prompt_are_refused(siren):
    pipeline = exact(siren)
    with pytest.raises(PlancriticError, match="no guidance branch"):
        pipeline.generate("rain", guidance=3)
    with pytest.raises(PlancriticError, match="reads 128"):
        pipeline.generate("x" * 200)


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def expert(**fields):
    return lambda folder: edit(folder / "manifest.json", lambda manifest: manifest["experts"][1].update(fields))


def link_out(folder):
    (folder / "expert_2.safetensors").symlink_to((folder / "expert_2.safetensors").rename(folder.parent / "moved"))


def drop_a_weight(folder):
    path = folder / "expert_2.safetensors"
    weights = {key: value.clone() for key, value in load_file(path).items()}
    del weights["sos"]
    save_file(weights, path)
    expert(sha256=hashlib.sha256(path.read_bytes()).hexdigest())(folder)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: os.truncate(folder / "expert_4.safetensors", 5000), "expert_4.safetensors is cut short"),
        (lambda folder: (folder / "expert_4.safetensors").unlink(), "lacks the file expert_4"),
        (expert(sha256="0" * 64), "does not match the sha256"),
        (expert(weights="../expert_2.safetensors"), "leaves its folder"),
        (expert(weights="/expert_2.safetensors"), "leaves its folder"),
        (expert(weights="C:\\expert_2.safetensors"), "leaves its folder"),
        (link_out, "leaves its folder"),
        (expert(weights="expert_2.pt"), "where a .safetensors file belongs"),
        (expert(start_codebook=0), "experts for the codebooks"),
        (drop_a_weight, "lacks the weight sos"),
        (lambda folder: edit(folder / "manifest.json", lambda m: m.update(format_version=2)), "format_version"),
        (lambda folder: edit(folder / "config.json", lambda c: c.update(rope=True)), "the setting rope"),
        (lambda folder: edit(folder / "config.json", lambda c: c.update(n_kv_heads=4)), "has the shape"),
    ],
)
def test_a_damaged_or_unsupported_checkpoint_is_refused(siren, tmp_path, damage, message):
    damage(copy := shutil.copytree(siren, tmp_path / "copy"))
    with pytest.raises(PlancriticError, match=message):
        exact(copy)
