from functools import partial

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from plancritic import PlancriticError
from plancritic.checkpoint import Checkpoint
from plancritic.engine import backend, linear, machine
from plancritic.engine.backend import Backend, choose_backend, choose_device
from plancritic.engine.sampling import Sampling, draw
from plancritic.generators.delay import DelayPattern
from plancritic.generators.musicgen import read_weight
from plancritic.generators.musicgen_network import Decoder
from plancritic.generators.musicgen_step import DecoderState, PackedDecoder

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available(), *["mps"] * torch.mps.is_available()]
# Prune 3 rows a prompt to 2, fork them to 4, then two selections in a row.
SELECTIONS = {3: [[2, 0]], 5: [[1, 1, 0, 1]], 8: [[3, 0, 2], [2, 2]]}


@pytest.fixture(scope="module")
def pack(tiny, mono):
    shape = tiny.generator.decoder.shape
    read = partial(read_weight, Checkpoint(str(mono), "model"), shape)
    return lambda device, precision: PackedDecoder(shape, read, Backend(torch.device(device), precision))


def run_with_selections(decoder, texts, guidance):
    """The last step's logits, and the tokens [rows, K, S] that led to them."""
    torch.manual_seed(0)
    state, rows, device = DecoderState(decoder, texts, 3, guidance, 10), 3, decoder.backend.device
    tokens = torch.full((len(texts) * rows, 4, 1), 64)
    for step in range(10):
        for chosen in SELECTIONS.get(step, []):
            parents = torch.tensor([prompt * rows + row for prompt in range(len(texts)) for row in chosen])
            state.select(parents.to(device))
            tokens, rows = tokens[parents], len(chosen)
        if step == 0 or step in SELECTIONS:
            state.cache.reserve(min([later for later in SELECTIONS if later > step] or [10]))
        yield state.step(tokens[:, None, :, -1].to(device))[0], tokens
        state.cache.move_on()
        tokens = torch.cat([tokens, torch.randint(64, (len(tokens), 4, 1))], 2)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("lengths", [[5], [3, 7], [30, 4]], ids=["folded", "folded and padded", "unfolded"])
@pytest.mark.parametrize("guidance", [1, 3])
@torch.inference_mode()
def test_logits_after_prunes_and_forks_equal_an_uncached_pass(mono, pack, device, lengths, guidance):
    model = transformers.MusicgenForConditionalGeneration.from_pretrained(mono).decoder
    texts = [torch.randn(length, 64, generator=torch.Generator().manual_seed(length)) for length in lengths]

    def uncached(tokens, text):
        states = text.expand(len(tokens), -1, -1)
        return model(tokens.flatten(0, 1), encoder_hidden_states=states, use_cache=False).logits[:, -1].view(-1, 4, 64)

    for logits, tokens in run_with_selections(pack(device, "fp32"), texts, guidance):
        groups = zip(tokens.chunk(len(texts)), texts, strict=True)
        expected = [uncached(rows, text * 0).lerp(uncached(rows, text), guidance) for rows, text in groups]
        torch.testing.assert_close(logits.cpu(), torch.cat(expected), atol=2e-4, rtol=1e-4)


@torch.inference_mode()
def test_the_plain_decoder_equals_the_cached_step(tiny, mono, pack):
    plain = Decoder(tiny.generator.decoder.shape)
    checkpoint = Checkpoint(str(mono), "model")
    plain.load_state_dict({name: read_weight(checkpoint, plain.shape, name) for name in plain.state_dict()})
    text = torch.randn(5, 64)
    *_, (logits, tokens) = run_with_selections(pack("cpu", "fp32"), [text], 1)
    torch.testing.assert_close(
        plain.logits(tokens.roll(-1, 2), text.expand(2, -1, -1))[:, -1], logits, atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp16", 0.02), ("bf16", 0.15), ("int8", 0.25)])
@torch.inference_mode()
def test_a_lower_precision_stays_close(pack, device, precision, tolerance):
    if precision == "int8" and not machine.runs_loops(torch.device(device)):
        pytest.skip("int8 needs x86 and Linux")
    texts = [torch.randn(5, 64, generator=torch.Generator().manual_seed(0))]
    *_, (exact, _) = run_with_selections(pack("cpu", "fp32"), texts, 3)
    *_, (logits, _) = run_with_selections(pack(device, precision), texts, 3)
    assert 0 < (logits.cpu() - exact).norm() / exact.norm() < tolerance


@pytest.mark.parametrize("lengths", [[5], [30, 4]])
@torch.inference_mode()
def test_a_step_keeps_to_its_device_and_reads_nothing_back(pack, lengths):
    """Tensors on the meta device refuse both, so this covers part of the GPU path anywhere."""
    *_, (logits, _) = run_with_selections(pack("meta", "fp16"), [torch.randn(n, 64) for n in lengths], 3)
    assert draw(logits, torch.rand(*logits.shape[:2], 1, device="meta"), Sampling(top_k=5, top_p=0.9)).is_meta


def test_different_prompts_give_different_logits(tiny, builtin):
    for generator in (tiny.generator, builtin.generator):
        with torch.inference_mode():
            texts = [generator.text_states(prompt, 288) for prompt in ("a dog barks", "rain falls")]
            state = DecoderState(generator.decoder, texts, 1, 3, 1)
            state.cache.reserve(1)
            dog, rain = state.step(torch.full((2, 1, len(generator.pattern.delays)), generator.pattern.pad))[0]
        assert (dog - rain).abs().max() > 0.1


def test_a_clip_does_not_depend_on_its_neighbours(tiny):
    def codes(prompts, seeds):
        candidates = tiny.generator.start(prompts, seeds, 3, 12, Sampling())
        candidates.advance(15)
        return candidates.codes()

    together = codes(["rain", "a dog barks"], [1, 2])
    assert torch.equal(together[3:], codes(["a dog barks"], [2]))
    assert len(together.unique(dim=0)) == 6


@pytest.mark.parametrize(
    ("sampling", "warpers"),
    [
        (Sampling(top_k=0), []),
        (
            Sampling(temperature=0.5, top_k=3),
            [transformers.TemperatureLogitsWarper(0.5), transformers.TopKLogitsWarper(3)],
        ),
        (Sampling(top_k=9, top_p=0.6), [transformers.TopKLogitsWarper(9), transformers.TopPLogitsWarper(0.6)]),
        (Sampling(temperature=0), [transformers.TopKLogitsWarper(1)]),
        (Sampling(temperature=1e-40), [transformers.TopKLogitsWarper(1)]),
        (Sampling(top_p=0), [transformers.TopKLogitsWarper(1)]),
    ],
)
def test_draws_follow_transformers_distribution(sampling, warpers):
    logits, count = torch.randn(1, 12, generator=torch.Generator().manual_seed(0)), 4000
    expected = transformers.LogitsProcessorList(warpers)(None, logits.clone()).softmax(-1)[0]
    tokens = draw(logits.expand(count, -1), torch.arange(count)[:, None] / count, sampling)
    shares = tokens[:, 0].bincount(minlength=12) / count
    torch.testing.assert_close(shares, expected, atol=1e-3, rtol=0)
    assert not shares[expected == 0].any()


@given(st.lists(st.integers(0, 5), min_size=1, max_size=8), st.integers(1, 20), st.integers(0, 25))
def test_the_delay_pattern_round_trips(delays, frames, steps):
    pattern, codes = DelayPattern(tuple(delays), pad=99), torch.randint(99, (2, len(delays), frames))
    tokens = pattern.apply(codes)
    assert tokens.shape[-1] == frames + max(delays)
    assert torch.equal(pattern.revert(tokens[..., :steps]), codes[..., : max(steps - max(delays), 0)])


@pytest.mark.parametrize("weight_dtype", [torch.float32, torch.float16])
def test_linear_layers_work_without_the_packed_operators(monkeypatch, weight_dtype):
    weight, x = torch.randn(48, 20).to(weight_dtype), torch.randn(3, 20)
    packed = linear.pack_linear(weight, torch.float32).then_gelu(x)
    for module in (linear, backend):
        monkeypatch.setattr(module, "works", lambda *_: False)
    torch.testing.assert_close(linear.pack_linear(weight, torch.float32).then_gelu(x), packed)
    assert choose_backend(torch.device("cpu")).precision == "fp32"
    with pytest.raises(PlancriticError, match="int8 runs only on x86"):
        choose_backend(torch.device("cpu"), "int8")


@pytest.mark.skipif(not machine.runs_loops(torch.device("cpu")), reason="int8 needs x86 and Linux")
@pytest.mark.parametrize("has_vnni", {False, machine.has_vnni()})
def test_int8_scales_each_row_on_its_own_and_never_overflows(monkeypatch, has_vnni):
    monkeypatch.setattr(machine, "has_vnni", lambda: has_vnni)
    torch.manual_seed(0)
    weight, x = torch.randn(48, 200), torch.randn(5, 200) * torch.tensor([1e-6, 1, 1e6, 0, 1])[:, None]
    weight[0], weight[1], x[4] = 1, 0, 1
    exact, layer = x @ weight.T, linear.OneDnnInt8Linear(weight, torch.float32)
    assert ((layer(x) - exact).norm(dim=1) <= 0.025 * exact.norm(dim=1)).all()
    assert torch.equal(layer(x[1:2]), layer(x)[1:2])


@pytest.mark.parametrize(
    ("capability", "native", "expected"),
    [
        ("AVX2", False, "fp16"),
        ("AVX2", True, "fp16"),
        ("AVX512", False, "fp16"),
        ("AVX512", True, "bf16"),
        ("DEFAULT", False, "fp32"),
    ],
)
def test_bf16_is_chosen_only_where_it_is_native(monkeypatch, capability, native, expected):
    monkeypatch.setattr(backend, "works", lambda *_: True)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    assert choose_backend(torch.device("cpu")).precision == expected


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "cpu:x", ""])
def test_a_missing_device_is_refused(name):
    with pytest.raises(PlancriticError, match="This machine has"):
        choose_device(name)


@pytest.mark.parametrize("rows", [1, 2, 4, 7, 33])
@pytest.mark.parametrize(
    ("instruction", "ours", "theirs", "dtype"),
    [
        ("avx512_bf16", linear.PairLinear, linear.OneDnnLinear, torch.bfloat16),
        ("avx512_vnni", linear.ByteLinear, linear.OneDnnInt8Linear, torch.float32),
    ],
)
def test_our_products_equal_onednns_and_no_row_depends_on_another(rows, instruction, ours, theirs, dtype):
    if not (machine.runs_loops(torch.device("cpu")) and machine.is_fastest_with(instruction)):
        pytest.skip(f"they need {instruction}")
    torch.manual_seed(0)
    weight, x = torch.randn(192, 100) / 10, torch.randn(rows, 100).to(dtype)
    layer, expected, residual = ours(weight, dtype), theirs(weight, dtype)(x), torch.ones(rows + 1, 192, dtype=dtype)
    torch.testing.assert_close(layer(x), expected)
    assert torch.equal(layer(x[-1:]), layer(x)[-1:])
    layer.add_to(residual[:rows], x)
    torch.testing.assert_close(residual[:rows], expected + 1, atol=0.02, rtol=0.01)
    assert (residual[rows] == 1).all()
