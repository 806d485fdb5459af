"""Drive two servers with the official OpenAI client: a real model's, then the scripted model's."""

import json
import sys
from typing import Any, Literal

import openai
from pydantic import BaseModel


class Place(BaseModel):
    capital: Literal["Berlin", "Paris", "Rome"]
    in_europe: bool


def check_chat(client: openai.OpenAI) -> None:
    request: dict[str, Any] = {
        "model": "any",
        "messages": [{"role": "user", "content": "What is the capital of France?"}],
        "temperature": 0,
        "max_completion_tokens": 40,
    }
    whole = client.chat.completions.create(**request)
    assert "Paris" in whole.choices[0].message.content

    chunks = list(client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True}))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1]) == whole.choices[0].message.content
    assert chunks[-1].usage.prompt_tokens_details.cached_tokens >= whole.usage.prompt_tokens - 1

    place = client.chat.completions.parse(**request, response_format=Place).choices[0].message.parsed
    assert place is not None
    assert place.capital == "Paris"


def complete(client: openai.OpenAI, streamed: bool, **request: Any) -> Any:
    if not streamed:
        return client.chat.completions.create(model="any", **request).choices[0]
    with client.chat.completions.stream(model="any", **request) as stream:
        return stream.get_final_completion().choices[0]


def check_tool_loop(client: openai.OpenAI, streamed: bool) -> None:
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "sky", "parameters": parameters}}]
    messages: list[Any] = [{"role": "user", "content": "weather"}]
    first = complete(client, streamed, messages=messages, tools=tools)
    assert first.finish_reason == "tool_calls"
    (call,) = first.message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("sky", {"city": "Oslo"})

    messages += [first.message, {"role": "tool", "tool_call_id": call.id, "content": "sunny"}]
    assert complete(client, streamed, messages=messages, tools=tools).message.content == "It is sunny."


real, scripted = (openai.OpenAI(base_url=url + "/v1", api_key="key", max_retries=0) for url in sys.argv[1:])
check_chat(real)
check_tool_loop(scripted, streamed=False)
check_tool_loop(scripted, streamed=True)
