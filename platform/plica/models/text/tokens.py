"""From reports to token ids."""

from pathlib import Path
from typing import Self

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoTokenizer

from plica.errors import StudyError
from plica.models.weights import model_file

BYTE_VOCABULARY = {"vocab_size": 259, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
"""What a model's configuration must say to read `Tokens.of_bytes`."""

_FILE = "tokenizer.json"
_OLDER_FILES = ("vocab.txt", "vocab.json", "merges.txt", "spiece.model", "tokenizer.model")
_SETTINGS_FILES = ("config.json", "tokenizer_config.json", "special_tokens_map.json")


class Tokens:
    """A tokenizer that keeps the first `limit` tokens of a report."""

    def __init__(self, tokenizer: Tokenizer, limit: int) -> None:
        if limit <= (markers := tokenizer.num_special_tokens_to_add(False)):
            raise StudyError(f"max_tokens: {limit} leaves no room for words. Exceed {markers}.")
        tokenizer.no_padding()
        tokenizer.enable_truncation(limit)
        tokenizer.encode_special_tokens = True  # "[SEP]" in a report is text, not a marker
        self._tokenizer = tokenizer

    @classmethod
    def load(cls, name: str, assets: Path | None, limit: int) -> Self:
        """The tokenizer of a model folder or hub id, or the one that `save` left in `assets`."""
        if assets is not None:
            return cls(Tokenizer.from_file(str(assets / _FILE)), limit)
        # Without a vocabulary, transformers builds a tokenizer that knows no word.
        vocabulary = model_file(name, _FILE)
        files = [vocabulary] if vocabulary else [model_file(name, file) for file in _OLDER_FILES]
        found = next(filter(None, files), None)
        if found is None:
            raise StudyError(f"{name!r} has no {_FILE}. Save the model's tokenizer there too.")
        for file in _SETTINGS_FILES:
            model_file(name, file)
        tokenizer = AutoTokenizer.from_pretrained(found.parent, trust_remote_code=False)
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise StudyError(f"{name!r} has no fast tokenizer. Name a model that has a {_FILE}.")
        return cls(tokenizer.backend_tokenizer, limit)

    @classmethod
    def of_bytes(cls, limit: int) -> Self:
        """A token for each byte: it reads any language, and needs no download."""
        symbols = ["<pad>", "<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
        tokenizer = Tokenizer(models.BPE({symbol: n for n, symbol in enumerate(symbols)}, []))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.post_processor = processors.TemplateProcessing(
            single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
        )
        return cls(tokenizer, limit)

    def batch(self, texts: list[str]) -> tuple[Tensor, Tensor]:
        """Ids and a mask, each B x T. Padding goes last, where it moves no word's position."""
        # Some tokenizers give nothing for an empty report, and attention needs one token.
        rows = [torch.tensor(self._tokenizer.encode(text).ids or [0]) for text in texts]
        masks = [torch.ones_like(row) for row in rows]
        return pad_sequence(rows, batch_first=True), pad_sequence(masks, batch_first=True)

    def spans(self, text: str) -> list[tuple[int, int]]:
        """The characters behind each position. A marker's span is empty."""
        return self._tokenizer.encode(text).offsets or [(0, 0)]

    def save(self, folder: Path) -> None:
        self._tokenizer.save(str(folder / _FILE))
