"""The loader and the engine against transformers, on random weights in the real file formats."""

import json
import os
import shutil

import pytest
import torch
import transformers
from random_checkpoints import MUSICGEN_TINY, save_musicgen
from safetensors.torch import load_file, save_file

import plancritic
from plancritic import PlancriticError

PROMPT = "a dog barks, then rain falls"
FRAMES = 20


def greedy(folder, prompt=PROMPT, guidance=3):
    pipeline = plancritic.load(folder, reward="none", device="cpu", precision="fp32")
    return pipeline.generate(prompt, duration=FRAMES / 50, temperature=0, guidance=guidance, normalize="none")


def reference(folder, prompt, guidance):
    """transformers' codes [K, T] and waveform [samples, channels]."""
    model = transformers.MusicgenForConditionalGeneration.from_pretrained(folder)
    inputs = transformers.AutoTokenizer.from_pretrained(folder)([prompt], return_tensors="pt")
    channels, decode = [], model.audio_encoder.decode
    model.audio_encoder.decode = lambda codes, **kw: channels.append(codes[0, 0]) or decode(codes, **kw)
    audio = model.generate(**inputs, do_sample=False, guidance_scale=guidance, max_new_tokens=FRAMES + 3)
    return torch.stack(channels, 1).flatten(0, 1), audio[0].T


def assert_matches(folder, prompt, guidance, fewest_codes=10):
    clip, (codes, audio) = greedy(folder, prompt, guidance), reference(folder, prompt, guidance)
    assert len(codes.unique()) > fewest_codes
    assert clip.codes.tolist() == codes.tolist()
    torch.testing.assert_close(torch.from_numpy(clip.audio), audio.squeeze(1), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("prompt", [PROMPT, "a prompt that is too long to fold into the projections"])
@pytest.mark.parametrize("guidance", [1, 3])
@pytest.mark.parametrize("channels", ["mono", "stereo"])
def test_greedy_tokens_and_waveform_equal_transformers(request, channels, guidance, prompt):
    assert_matches(request.getfixturevalue(channels), prompt, guidance)


def test_equal_widths_need_no_projection(tmp_path):
    shape = MUSICGEN_TINY | {"text": MUSICGEN_TINY["text"] | {"d_model": 64}}
    assert_matches(save_musicgen(tmp_path, shape), PROMPT, 3)


@pytest.fixture
def copy(mono, tmp_path):
    return shutil.copytree(mono, tmp_path / "copy")


def take_weights(folder):
    weights = {key: value.clone() for key, value in load_file(folder / "model.safetensors").items()}
    (folder / "model.safetensors").unlink()
    return weights


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin"])
@pytest.mark.parametrize("shards", [1, 3])
def test_every_file_layout_with_the_released_key_names(mono, copy, name, shards):
    weights = {
        key.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): value
        for key, value in take_weights(copy).items()
    }
    assert any(key.endswith("weight_g") for key in weights)
    weights["decoder.model.decoder.embed_positions.weights"] = torch.zeros(2048, 64)
    places = {key: name if shards == 1 else f"{index % shards}-{name}" for index, key in enumerate(weights)}
    for file in set(places.values()):
        save = save_file if name.endswith("safetensors") else torch.save
        save({key: weights[key] for key in weights if places[key] == file}, copy / file)
    if shards > 1:
        (copy / f"{name}.index.json").write_text(json.dumps({"weight_map": places}))
    assert (greedy(copy).audio == greedy(mono).audio).all()


@pytest.mark.parametrize("part", ["layers.1.fc1.weight", "encoder.final_layer_norm.weight", "layers.0.codebook.embed"])
def test_a_missing_weight_is_named(copy, part):
    save_file(
        {key: value for key, value in take_weights(copy).items() if not key.endswith(part)}, copy / "model.safetensors"
    )
    with pytest.raises(PlancriticError, match=f"lacks the weight .*{part}"):
        greedy(copy)


def test_a_pickle_with_code_is_refused_unrun(copy, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(take_weights(copy) | {"trap": Trap()}, copy / "pytorch_model.bin")
    with pytest.raises(PlancriticError, match="more than tensors"):
        greedy(copy)
    assert not (tmp_path / "ran").exists()


def edit_config(folder, edit):
    config = json.loads((folder / "config.json").read_text())
    edit(config)
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: os.truncate(folder / "model.safetensors", 5000), "cannot be read"),
        (lambda folder: (folder / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer"),
        (lambda folder: (folder / "config.json").write_text("{"), "cannot be read"),
        (lambda folder: edit_config(folder, lambda c: c.update(model_type="musicgen_melody")), "musicgen_melody"),
        (lambda folder: edit_config(folder, lambda c: c["decoder"].update(activation_function="relu")), "relu"),
        (lambda folder: edit_config(folder, lambda c: c["decoder"].update(num_hidden_layers=1)), "layers.1"),
    ],
)
def test_a_damaged_or_unsupported_checkpoint_is_refused(copy, damage, message):
    damage(copy)
    with pytest.raises(PlancriticError, match=message):
        greedy(copy)


def test_the_licence_and_sampling_defaults_come_from_the_checkpoint(copy):
    assert greedy(copy).licence == "unknown"
    (copy / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n# A model\n")
    (copy / "generation_config.json").write_text('{"guidance_scale": 2.0, "top_k": 7}')
    clip = greedy(copy, guidance=None)
    assert (clip.licence, clip.settings["guidance"], clip.settings["top_k"]) == ("cc-by-nc-4.0", 2, 7)


def test_a_prompt_too_long_for_the_text_encoder_is_refused(tiny):
    with pytest.raises(PlancriticError, match="reads 512"):
        tiny.generate("x" * 600)
