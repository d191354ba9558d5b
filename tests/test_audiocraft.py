"""audiocraft's format, against transformers' twin of its decoder and codec."""

import os
import shutil

import pytest
import torch
import transformers
from conftest import exact
from random_checkpoints import AUDIOGEN_TINY, audiogen_codec, save_audiogen

import plancritic
from plancritic import PlancriticError
from plancritic.generators import codecs

GREEDY = {"duration": 0.4, "temperature": 0, "normalize": "none"}
LAYER_PARTS = {"norm1": "self_attn_layer_norm", "norm_cross": "encoder_attn_layer_norm", "norm2": "final_layer_norm"}
LAYER_PARTS |= {"linear1": "fc1", "linear2": "fc2", "cross_attention": "encoder_attn", "self_attn": "self_attn"}


def as_transformers(stored, channels):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "ffn_dim": 128, "vocab_size": 64}
    config = transformers.MusicgenDecoderConfig(**sizes, num_codebooks=4 * channels, pad_token_id=64, bos_token_id=64)
    state, model = {}, transformers.MusicgenForCausalLM(config).eval()
    for key, weight in stored.items():
        match key.split("."):
            case ["transformer", _, layer, part, "in_proj_weight"]:
                for name, third in zip("qkv", weight.chunk(3), strict=True):
                    state[f"model.decoder.layers.{layer}.{LAYER_PARTS[part]}.{name}_proj.weight"] = third
            case ["transformer", _, layer, part, *rest]:
                state[".".join(["model.decoder.layers", layer, LAYER_PARTS[part], *rest])] = weight
            case ["emb" | "linears" | "out_norm" as part, *rest]:
                places = {"emb": "model.decoder.embed_tokens", "linears": "lm_heads"}
                state[".".join([places.get(part, "model.decoder.layer_norm"), *rest])] = weight
    model.load_state_dict(state)
    return model


@pytest.mark.parametrize("channels", [1, 2])
@torch.inference_mode()
def test_greedy_tokens_and_audio_equal_transformers_on_the_same_weights(tmp_path, channels):
    pipeline = exact(save_audiogen(tmp_path, AUDIOGEN_TINY, channels))
    clip, stored = pipeline.generate("a dog barks", **GREEDY), torch.load(tmp_path / "state_dict.bin")["best_state"]
    ids = transformers.AutoTokenizer.from_pretrained(tmp_path / "text_encoder")("a dog barks", return_tensors="pt")
    text = transformers.T5EncoderModel.from_pretrained(tmp_path / "text_encoder")(**ids).last_hidden_state
    text = torch.nn.functional.linear(text, *(stored[key].float() for key in stored if "output_proj" in key))
    codes, model = torch.from_numpy(clip.codes), as_transformers(stored, channels)
    tokens = pipeline.generator.tokens(codes[None])[0]
    previous = torch.nn.functional.pad(tokens, (1, -1), value=64)
    null, prompted = (model(previous, encoder_hidden_states=heard).logits for heard in (text * 0, text))
    assert len(codes.unique()) > 10
    assert torch.equal(null.lerp(prompted, 3).argmax(-1)[tokens < 64], tokens[tokens < 64])
    codec = audiogen_codec(AUDIOGEN_TINY["codec"])
    audio = torch.cat([codec.decode(codes[None, None, side::channels], [None])[0][0] for side in range(channels)])
    torch.testing.assert_close(torch.from_numpy(clip.audio), audio.T.squeeze(1), atol=1e-5, rtol=1e-4)
    assert clip.sample_rate == 16000


@pytest.mark.parametrize("family", ["audiogen", "siren"])
def test_a_long_clip_is_coded_in_pieces_as_it_would_be_whole(request, monkeypatch, family):
    generator = exact(request.getfixturevalue(family)).generator
    codes = torch.randint(64, (1, len(generator.pattern.delays), 130), generator=torch.Generator().manual_seed(0))
    audio = generator.decode(codes)
    encoded = generator.encode(audio[0])
    monkeypatch.setattr(codecs, "_PIECE", 40)
    torch.testing.assert_close(generator.decode(codes), audio, atol=1e-5, rtol=1e-4)
    assert (generator.encode(audio[0]) == encoded).float().mean() > 0.99


@pytest.fixture
def copy(audiogen, tmp_path):
    return shutil.copytree(audiogen, tmp_path / "copy")


def edit(path, change):
    package = torch.load(path)
    change(package)
    torch.save(package, path)


def test_a_codec_may_be_named_and_torchs_own_attention_used(audiogen, copy):
    torch.save({"pretrained": "facebook/encodec_32khz"}, copy / "compression_state_dict.bin")
    audiogen_codec(AUDIOGEN_TINY["codec"]).save_pretrained(copy / "codec")

    def deepen(package):
        package["best_state"] = {key.replace("attn.", "attn.mha."): w for key, w in package["best_state"].items()}

    edit(copy / "state_dict.bin", deepen)
    assert (exact(copy).generate("rain", **GREEDY).audio == exact(audiogen).generate("rain", **GREEDY).audio).all()


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("", "conditioners: {", "conditioners: {self_wav: {model: chroma_stem}, ", "conditioners.self_wav"),
        ("", "lm_model: transformer_lm", "lm_model: transformer_lm_magnet", "lm_model = transformer_lm_magnet"),
        ("", "embedding: sin", "embedding: rope", "positional_embedding = rope"),
        ("", "norm_first: true, ", "", "norm_first = False"),
        ("", "dropout: 0.0", "novelty: 1", "transformer_lm.novelty"),
        ("", "prepend: []", "prepend: [description]", "fuser.prepend"),
        ("", "modeling: delay", "modeling: unroll", "modeling = unroll"),
        ("", "num_layers: 2", "num_layers: 3", "lacks the weight transformer.layers.2"),
        ("", "num_layers: 2", "num_layers: 1", "do not call for, transformer.layers.1"),
        ("", "hidden_scale: 4", "hidden_scale: 2", "has the shape"),
        ("", "t5-large", "'${oc.env:HOME}'", "only plain references"),
        ("", "solver:", "solver: [", "not YAML"),
        ("compression_", "renormalize: false", "renormalize: true", "encodec.renormalize"),
        ("compression_", "final_activation: null", "final_activation: Tanh", "final_activation = Tanh"),
        ("compression_", "n_q: 4", "n_q: 3", "do not call for, quantizer.layers.3"),
    ],
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(copy, file, old, new, message):
    edit(copy / f"{file}state_dict.bin", lambda saved: saved.update({"xp.cfg": saved["xp.cfg"].replace(old, new)}))
    with pytest.raises(PlancriticError, match=message):
        exact(copy)


@pytest.mark.parametrize("file", ["state_dict.bin", "compression_state_dict.bin"])
def test_a_pickle_with_code_a_truncated_file_and_a_missing_one_are_refused(copy, tmp_path, file):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    damages = {
        "more than tensors": lambda: edit(copy / file, lambda package: package.update(trap=Trap())),
        "cut short": lambda: os.truncate(copy / file, 5000),
        f"has no.* {file}": (copy / file).unlink,
    }
    for message, damage in damages.items():
        damage()
        with pytest.raises(PlancriticError, match=message):
            exact(copy)
    assert not (tmp_path / "ran").exists()


def test_the_grammar_follows_what_the_model_was_trained_for(audiogen, copy):
    edit(copy / "state_dict.bin", lambda saved: saved.update({"xp.cfg": "solver: musicgen"}))
    for model, grammar in ((audiogen, "sounds"), (copy, "music")):
        assert plancritic.prompts(model=model, count=5) == plancritic.prompts(grammar=grammar, count=5)
