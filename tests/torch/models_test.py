"""Real architectures: one with its published weights, and five tiny ones with random weights."""

import kerf.torch
import pytest
import torch
import transformers
from torch_support import compiled, relative_error

pytestmark = pytest.mark.usefixtures("no_grad")

SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}


def check_forward(model, **inputs):
    with kerf.torch.record() as report:
        got = compiled(model.eval())(**inputs)
    expected = model(**inputs)
    for name in expected:
        assert relative_error(got[name], expected[name]) < 1e-4
        assert got[name].stride() == expected[name].stride()
    assert report.share_in_kerf >= 0.98, report


def test_published_minilm():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    texts = ["Every cut takes a little wood away, and a careful worker allows for it.", "A saw."]
    inputs = transformers.AutoTokenizer.from_pretrained(name)(
        texts, padding=True, return_tensors="pt"
    )
    check_forward(transformers.AutoModel.from_pretrained(name), **inputs)


def test_bert():
    model = transformers.BertModel(
        transformers.BertConfig(vocab_size=99, initializer_range=0.2, **SIZES)
    )
    mask = (torch.arange(9) < torch.tensor([[9], [5]])).long()
    check_forward(model, input_ids=torch.randint(99, (2, 9)), attention_mask=mask)


def test_resnet():
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
    model = transformers.ResNetForImageClassification(config)
    model(torch.randn(4, 3, 32, 32))  # gives batch norm statistics other than 0 and 1
    check_forward(model, pixel_values=torch.randn(2, 3, 32, 32))


def test_vit():
    config = transformers.ViTConfig(image_size=16, patch_size=4, initializer_range=0.2, **SIZES)
    check_forward(
        transformers.ViTForImageClassification(config), pixel_values=torch.randn(2, 3, 16, 16)
    )


def check_generation(model, parts, *inputs, **settings):
    model.eval().generation_config = transformers.GenerationConfig(
        max_new_tokens=8,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
        **settings,
    )
    expected = transformers.GenerationMixin.generate(model, *inputs)
    for part in parts:
        part.forward = compiled(part.forward, fullgraph=False)
    with kerf.torch.record() as report:
        got = transformers.GenerationMixin.generate(model, *inputs)
    assert torch.equal(got.sequences, expected.sequences)
    assert len(got.sequences[:, -8:].unique()) > 2, "so dull a text would check little"
    assert relative_error(torch.stack(got.logits), torch.stack(expected.logits)) < 1e-4
    assert report.share_in_kerf >= 0.98, report
    return [graph.calls for graph in report.graphs]


def test_gpt2():
    config = transformers.GPT2Config(
        vocab_size=99,
        n_embd=32,
        n_layer=1,
        n_head=2,
        initializer_range=0.5,
        bos_token_id=0,
        eos_token_id=0,
    )
    model = transformers.GPT2LMHeadModel(config)
    assert check_generation(model, [model], torch.randint(99, (2, 5))) == [1, 7]


def test_whisper():
    config = transformers.WhisperConfig(
        vocab_size=99,
        num_mel_bins=8,
        d_model=32,
        max_source_positions=10,
        init_std=0.5,
        encoder_layers=1,
        encoder_attention_heads=2,
        encoder_ffn_dim=64,
        decoder_layers=1,
        decoder_attention_heads=2,
        decoder_ffn_dim=64,
        pad_token_id=0,
        bos_token_id=0,
        eos_token_id=0,
        decoder_start_token_id=1,
    )
    model = transformers.WhisperForConditionalGeneration(config)
    parts = [model, model.get_encoder()]
    calls = check_generation(model, parts, torch.randn(2, 8, 20), decoder_start_token_id=1)
    assert calls == [1, 1, 1, 6]  # PyTorch traces apart for a cache of length 1
