"""Published models, each with its inputs and with what one timed pass does."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor

TOKENS = 128
PROMPT_TOKENS = 32
NEW_TOKENS = 32
PROMPT = (
    "The carpenter measured the plank twice, marked it with a pencil and reached for the saw. "
    "Every cut takes a little wood away, and a careful worker allows for it. By evening the "
    "table stood on four even legs, and the neighbours came over to see what she had made of it."
)

# A part of a model as a function of plain tensors, whichever run time is behind it.
Function = Callable[..., Sequence[Tensor]]
Compiler = Callable[[Any], Any]
# A function with example inputs, and the names of each input's axes that may change.
Part = tuple[Function, Sequence[Tensor], Sequence[dict[int, str]]]

BATCH = {0: "batch"}
PAST = {0: "batch", 2: "past"}


class Task:
    """One model at one batch size. Its inputs are the same in every process."""

    gives_tokens = False
    model: Any

    def run(self) -> Tensor:
        """One pass, as a user of `transformers` writes it."""
        raise NotImplementedError

    def compile(self, compiler: Compiler) -> None:
        self.model.forward = compiler(self.model.forward)

    def parts(self) -> dict[str, Part]:
        """What must be exported for a run time that cannot call `generate`."""
        raise NotImplementedError

    def run_parts(self, parts: dict[str, Function]) -> Tensor:
        """The same pass, from those parts."""
        raise NotImplementedError


class Forward(Task):
    """A model of one call."""

    inputs: dict[str, Tensor]

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        return [self.model(**dict(zip(self.inputs, inputs, strict=True)))[0]]

    def run(self) -> Tensor:
        return self.forward(*self.inputs.values())[0]

    def parts(self) -> dict[str, Part]:
        return {"model": (self.forward, list(self.inputs.values()), [BATCH] * len(self.inputs))}

    def run_parts(self, parts: dict[str, Function]) -> Tensor:
        return parts["model"](*self.inputs.values())[0]


class TextEncoder(Forward):
    def __init__(self, name: str, batch: int) -> None:
        self.model = transformers.AutoModel.from_pretrained(name)
        lengths = torch.randint(TOKENS * 3 // 4, TOKENS, (batch, 1))
        self.inputs = {
            "input_ids": torch.randint(1000, 20000, (batch, TOKENS)),
            "attention_mask": (torch.arange(TOKENS) < lengths).long(),
        }


class ImageClassifier(Forward):
    def __init__(self, name: str, batch: int) -> None:
        self.model = transformers.AutoModelForImageClassification.from_pretrained(name)
        self.inputs = {"pixel_values": torch.randn(batch, 3, 224, 224)}


def greedy(**more: Any) -> Any:
    """Settings for exactly NEW_TOKENS tokens, with nothing suppressed."""
    return transformers.GenerationConfig(max_new_tokens=NEW_TOKENS, do_sample=False, **more)


def flatten(cache: Any) -> list[Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def cache_of(tensors: Sequence[Tensor], config: Any) -> Any:
    """A cache that holds these very tensors, where its constructor would copy them."""
    cache = transformers.DynamicCache(config=config)
    for layer, keys, values in zip(cache.layers, tensors[::2], tensors[1::2], strict=True):
        layer.lazy_initialization(keys, values)
        layer.keys, layer.values = keys, values
    return cache


def decode(step: Function, logits: Tensor, past: Sequence[Tensor], *fixed: Tensor) -> Tensor:
    tokens = [logits.argmax(-1)]
    while len(tokens) < NEW_TOKENS:
        logits, *past = step(tokens[-1], *past, *fixed)
        tokens.append(logits.argmax(-1))
    return torch.cat(tokens, 1)


class TextGenerator(Task):
    gives_tokens = True

    def __init__(self, name: str, batch: int) -> None:
        self.model = transformers.AutoModelForCausalLM.from_pretrained(name)
        self.model.generation_config = greedy()
        # After random tokens it would only repeat itself, which checks little.
        text = torch.tensor(transformers.AutoTokenizer.from_pretrained(name)(PROMPT).input_ids)
        places = torch.arange(PROMPT_TOKENS) + 3 * torch.arange(batch)[:, None]
        self.prompt = text[places % len(text)]

    def run(self) -> Tensor:
        tokens: Tensor = self.model.generate(
            self.prompt, attention_mask=torch.ones_like(self.prompt)
        )
        return tokens[:, -NEW_TOKENS:]

    def step(self, tokens: Tensor, *past: Tensor) -> list[Tensor]:
        cache = cache_of(past, self.model.config) if past else None
        result = self.model(tokens, cache=cache, use_cache=True, logits_to_keep=1)
        return [result.logits, *flatten(result.past_key_values)]

    def parts(self) -> dict[str, Part]:
        logits, *past = self.step(self.prompt)
        return {
            "first": (self.step, [self.prompt], [BATCH]),
            "next": (self.step, [logits.argmax(-1), *past], [BATCH] + [PAST] * len(past)),
        }

    def run_parts(self, parts: dict[str, Function]) -> Tensor:
        logits, *past = parts["first"](self.prompt)
        return decode(parts["next"], logits, past)


class Transcriber(Task):
    """30 seconds of audio features through the encoder, and then the decoder."""

    gives_tokens = True

    def __init__(self, name: str, batch: int) -> None:
        self.model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
        config = self.model.config
        self.model.generation_config = greedy(decoder_start_token_id=config.decoder_start_token_id)
        self.start = torch.full((batch, 1), config.decoder_start_token_id)
        self.features = torch.randn(batch, config.num_mel_bins, 3000) / 2

    def compile(self, compiler: Compiler) -> None:
        super().compile(compiler)
        encoder = self.model.get_encoder()
        encoder.forward = compiler(encoder.forward)

    def run(self) -> Tensor:
        # Whisper's own `generate` also cuts audio into segments and detects the language.
        tokens: Tensor = transformers.GenerationMixin.generate(self.model, self.features)
        return tokens[:, -NEW_TOKENS:]

    def first(self, features: Tensor, tokens: Tensor) -> list[Tensor]:
        result = self.model(features, decoder_input_ids=tokens, use_cache=True)
        cache = result.past_key_values
        own, cross = flatten(cache.self_attention_cache), flatten(cache.cross_attention_cache)
        return [result.logits, *own, *cross]

    def step(self, tokens: Tensor, *past: Tensor) -> list[Tensor]:
        config, half = self.model.config, len(past) // 2
        own, cross = cache_of(past[:half], config), cache_of(past[half:], config)
        # Only its shape is read, once the cross-attention cache is full.
        encoded = past[half].transpose(1, 2).flatten(2)
        result = self.model(
            decoder_input_ids=tokens,
            encoder_outputs=(encoded,),
            cache=transformers.EncoderDecoderCache(own, cross),
        )
        return [result.logits, *flatten(own)]

    def parts(self) -> dict[str, Part]:
        logits, *past = self.first(self.features, self.start)
        half = len(past) // 2
        # An example's axis of one element would be taken for fixed.
        longer = self.step(self.start, *past)[1:]
        return {
            "first": (self.first, [self.features, self.start], [BATCH] * 2),
            "next": (
                self.step,
                [logits.argmax(-1), *longer, *past[half:]],
                [BATCH] + [PAST] * half + [BATCH] * half,
            ),
        }

    def run_parts(self, parts: dict[str, Function]) -> Tensor:
        logits, *past = parts["first"](self.features, self.start)
        half = len(past) // 2
        return decode(parts["next"], logits, past[:half], *past[half:])


TASKS: dict[str, tuple[Callable[[str, int], Task], str]] = {
    "minilm": (TextEncoder, "sentence-transformers/all-MiniLM-L6-v2"),
    "bert": (TextEncoder, "google-bert/bert-base-uncased"),
    "resnet": (ImageClassifier, "microsoft/resnet-50"),
    "vit": (ImageClassifier, "google/vit-base-patch16-224"),
    "gpt2": (TextGenerator, "openai-community/gpt2"),
    "whisper": (Transcriber, "openai/whisper-tiny"),
}


def load(name: str, batch: int) -> Task:
    torch.manual_seed(0)
    make, source = TASKS[name]
    return make(source, batch)
