"""A model from the Hugging Face hub or a folder, on this machine's CPU."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import transformers
from tokenizers.decoders import DecodeStream

from .assistant import ModelError, TooLong

MAX_CONTEXT = 2048
"""Models take more, but a CPU would be slow to read it."""
TOKENS_PER_READ = 128
"""A prompt is read in steps of this size, so that Stop needn't wait for all of it."""


class LocalModel:
    def __init__(self, name: str) -> None:
        self.name = name
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            if not self._tokenizer.chat_template:
                raise ValueError("It has no chat template. Choose an instruction-tuned model.")
            # Most CPUs are slower with the 16 bits that the weights are saved in.
            self._network = transformers.AutoModelForCausalLM.from_pretrained(
                name, dtype=torch.float32, trust_remote_code=False
            ).requires_grad_(False)
        except Exception as error:  # The hub, the weights and the tokenizer each have their own.
            why = str(error).strip().partition("\n")[0]
            raise ModelError(f"Can't load the model {name}: {why}") from None
        # Transformers is renaming this keyword, and a model ignores one that it doesn't know.
        keywords = inspect.signature(self._network.forward).parameters
        self._cache_keyword = "cache" if "cache" in keywords else "past_key_values"
        context = getattr(self._network.config, "max_position_embeddings", MAX_CONTEXT)
        self._max_answer = min(context, MAX_CONTEXT) // 4
        self._max_prompt = min(context, MAX_CONTEXT) - self._max_answer
        ends = self._network.generation_config.eos_token_id
        self._ends = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self._sampling = transformers.LogitsProcessorList(
            [
                transformers.RepetitionPenaltyLogitsProcessor(1.1),
                transformers.TemperatureLogitsWarper(0.4),
                transformers.TopKLogitsWarper(40),
            ]
        )
        self._thread = ThreadPoolExecutor(1, "model")

    async def complete(self, messages: list[Any]) -> AsyncIterator[Any]:
        """Asks the thread for a step at a time, so answers take turns and Stop ends the work."""
        steps, loop = self._steps(messages), asyncio.get_running_loop()
        while chunk := await loop.run_in_executor(self._thread, next, steps, None):
            yield chunk

    def _steps(self, messages: list[Any]) -> Iterator[Any]:
        """All that an answer changes is local to this generator."""
        tokens = self._prompt(messages)
        cache = transformers.DynamicCache(config=self._network.config)
        for piece in tokens.split(TOKENS_PER_READ, dim=1):
            logits = self._read(piece, cache)
            yield _chunk("")
        decoder = DecodeStream(skip_special_tokens=True)
        count, reason = 0, "length"
        while count < self._max_answer:
            token = self._sampling(tokens, logits).softmax(-1).multinomial(1)
            if token.item() in self._ends:
                reason = "stop"
                break
            count += 1
            yield _chunk(decoder.step(self._tokenizer.backend_tokenizer, token.item()))
            tokens, logits = torch.cat([tokens, token], dim=1), self._read(token, cache)
        yield {**_chunk("", reason), "usage": {"completion_tokens": count}}

    def _read(self, tokens: Any, cache: Any) -> Any:
        """Add the tokens to the cache, and give back the scores for the next one."""
        with torch.inference_mode():
            output = self._network(tokens, **{self._cache_keyword: cache}, logits_to_keep=1)
            return output.logits[:, -1]

    def _prompt(self, messages: list[Any]) -> Any:
        turns = [{"role": each["role"], "content": self._text(each)} for each in messages]
        tokens = self._tokenizer.apply_chat_template(
            turns,
            add_generation_prompt=True,
            return_tensors="pt",
            tokenizer_kwargs={"verbose": False},
        )["input_ids"]
        if tokens.shape[1] > self._max_prompt:
            raise TooLong
        return tokens

    def _text(self, message: Any) -> str:
        text = message["content"] or ""
        if not isinstance(text, str):
            text = "\n".join(part.get("text", "[a file]") for part in text)
        # Typed out, a control token would end the turn. A zero-width space keeps it text.
        for token in self._tokenizer.added_tokens_decoder.values():
            if token.special:
                text = text.replace(token.content, f"{token.content[0]}\u200b{token.content[1:]}")
        return str(text)


def _chunk(text: str | None, finish_reason: str | None = None) -> dict[str, Any]:
    return {"choices": [{"delta": {"content": text}, "finish_reason": finish_reason}]}
