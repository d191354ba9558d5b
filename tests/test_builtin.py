"""The shipped weights do what the model card says."""

import subprocess
import sys

import pytest
import torch
import transformers

import plancritic
from plancritic import PlancriticError
from plancritic.builtin import FOLDER
from plancritic.text import minilm
from plancritic.text.sound_names import load_text_encoder, name_sounds


@pytest.mark.parametrize("prompt", ["a dog barks, then rain falls", "Rain after barking DOGS"])
def test_events_are_heard_in_the_order_asked(builtin, prompt):
    dog, rain = builtin.generate(prompt, seed=0, budget=4 * 288).events
    assert dog.heard
    assert rain.heard
    assert dog.start < 2 < rain.start


def test_each_listed_sound_is_understood_as_itself():
    assert [int(name_sounds(sound).shares.argmax()) for sound in plancritic.sounds()] == list(range(50))


def test_a_prompt_it_knows_nothing_of_is_refused(builtin):
    with pytest.raises(PlancriticError, match=r'"a jazz piano solo".*--model facebook/musicgen-small'):
        builtin.generate("a jazz piano solo")


def test_an_unknown_part_is_named_and_left_out(builtin):
    with pytest.warns(UserWarning, match='does not know "a jazz piano solo"'):
        clip = builtin.generate("a jazz piano solo, then rain", seed=0, search="best-of:2", duration=1)
    assert [event.heard for event in clip.events] == [False, True]
    assert (clip.codes == builtin.generate("rain", seed=0, search="best-of:2", duration=1).codes).all()


def test_silence_and_white_noise_please_no_prompt(builtin):
    audio = torch.stack(
        [torch.zeros(1, 32000), 0.1 * torch.randn(1, 32000, generator=torch.Generator().manual_seed(0))]
    )
    assert max(builtin.reward.score(sound, audio, 16000, 2).max() for sound in plancritic.sounds()) < 0.3


def test_the_codec_keeps_a_sound(builtin):
    clip, codec = (
        builtin.generate("a siren", seed=0, search="best-of:4", duration=2, normalize="none"),
        builtin.generator.codec,
    )
    with torch.inference_mode():
        again = builtin.generator.decode(codec.encode(torch.from_numpy(clip.audio)[None]))
    assert builtin.reward.score("a siren", again, 16000, 2) > clip.score - 0.2 > 0.4


def test_the_weights_leave_room_for_critics():
    assert 0 < sum(file.stat().st_size for file in FOLDER.glob("*.safetensors")) < 35e6


def test_the_text_encoder_equals_transformers():
    texts = ["A dog BARKS, café 犬 🐕 [SEP]", "rain " * 200]
    given = transformers.AutoTokenizer.from_pretrained(minilm.NAME)(texts, padding=True, return_tensors="pt")
    encoder, real = load_text_encoder(), given["attention_mask"].bool()
    assert [encoder.ids(text) for text in texts] == [
        ids[own].tolist() for ids, own in zip(given["input_ids"], real, strict=True)
    ]
    expected = transformers.AutoModel.from_pretrained(minilm.NAME)(**given).last_hidden_state
    torch.testing.assert_close(encoder.states(given["input_ids"])[real], expected[real], atol=1e-4, rtol=0)


def test_a_clip_needs_no_import_of_transformers():
    code = "import plancritic, sys; plancritic.load().generate('rain', duration=0.4)\n"
    code += "sys.exit('transformers' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
