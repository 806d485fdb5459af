"""Drive the scripted model's server through Responses, Messages and Ollama's API with the official clients."""

import sys
from typing import Any, Literal

import anthropic
import ollama
import openai
from pydantic import BaseModel

GREETING = "Hi there 👋"
THOUGHT = "Greet back."
SKY = {"type": "object", "properties": {"city": {"type": "string"}}}
TOO_LONG = "x" * 2000


class Place(BaseModel):
    capital: Literal["Berlin", "Paris", "Rome"]
    in_europe: bool


def user(content: Any) -> dict[str, Any]:
    return {"role": "user", "content": content}


def check_responses(client: openai.OpenAI) -> None:
    def respond(**request: Any) -> Any:
        with client.responses.stream(model="any", **request) as stream:
            snapshots = [event.snapshot for event in stream if event.type == "response.output_text.delta"]
            response = stream.get_final_response()
        assert "".join(snapshots[-1:]) == response.output_text
        return response

    greeting = respond(input="hello")
    assert (greeting.output[0].summary[0].text, greeting.output_text) == (THOUGHT, GREETING)
    assert greeting.usage.output_tokens_details.reasoning_tokens == 4

    # The client builds its objects without checking them, so check each event against its own types.
    for event in client.responses.create(model="any", input="hello", stream=True):
        type(event).model_validate(event.to_dict())

    tools = [{"type": "function", "name": "sky", "parameters": SKY}]
    first = respond(input="weather", tools=tools)
    (call,) = first.output
    assert (call.name, call.arguments) == ("sky", '{"city": "Oslo"}')
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "sunny"}
    replayed = respond(input=[user("weather"), call, result], tools=tools)
    stored = respond(input=[result], previous_response_id=first.id, tools=tools)
    assert replayed.output_text == stored.output_text == "It is sunny."
    assert stored.usage.input_tokens_details.cached_tokens >= replayed.usage.input_tokens - 1

    assert isinstance(respond(input="hello", text_format=Place).output_parsed, Place)

    with client.responses.stream(model="any", input=TOO_LONG) as stream:
        *_, last = stream
    assert last.type == "response.failed"
    assert last.response.error.code == "context_length_exceeded"


def check_messages(client: anthropic.Anthropic) -> None:
    def respond(*messages: Any, **request: Any) -> Any:
        request |= {"model": "any", "messages": messages, "thinking": {"type": "adaptive"}}
        with client.messages.stream(max_tokens=32_000, **request) as stream:
            message = stream.get_final_message()
        counted = client.messages.count_tokens(**request).input_tokens
        assert message.usage.input_tokens + message.usage.cache_read_input_tokens == counted
        return message

    thinking, text = respond(user("hello")).content
    assert (thinking.thinking, text.text) == (THOUGHT, GREETING)
    assert thinking.signature

    tools = [{"name": "sky", "input_schema": SKY}]
    first = respond(user("weather"), tools=tools)
    (call,) = first.content
    assert (first.stop_reason, call.name, call.input) == ("tool_use", "sky", {"city": "Oslo"})
    result = user([{"type": "tool_result", "tool_use_id": call.id, "content": "sunny"}])
    second = respond(user("weather"), {"role": "assistant", "content": first.content}, result, tools=tools)
    assert second.content[0].text == "It is sunny."

    assert isinstance(respond(user("hello"), output_format=Place).parsed_output, Place)

    try:
        respond(user(TOO_LONG))
    except anthropic.BadRequestError as error:
        assert "prompt is too long" in error.message
    else:
        raise AssertionError("an overflow was accepted")


def check_ollama(client: ollama.Client) -> None:
    (listed,) = client.list().models
    assert client.ps().models[0].model == listed.model
    assert "tools" in client.show(listed.model).capabilities
    assert [step.status for step in client.pull(listed.model, stream=True)] == ["success"]

    def respond(*messages: Any, **request: Any) -> ollama.Message:
        lines = list(client.chat(listed.model, messages, stream=True, **request))
        assert [line.done_reason for line in lines if line.done] == ["stop"]
        return ollama.Message(
            role="assistant",
            content="".join(line.message.content for line in lines),
            thinking="".join(line.message.thinking or "" for line in lines),
            tool_calls=[call for line in lines for call in line.message.tool_calls or []],
        )

    greeting = respond(user("hello"), think=True)
    assert (greeting.thinking, greeting.content) == (THOUGHT, GREETING)
    assert "".join(line.response for line in client.generate(listed.model, "hello", stream=True)) == GREETING

    tools = [{"type": "function", "function": {"name": "sky", "parameters": SKY}}]
    first = respond(user("weather"), tools=tools)
    (call,) = first.tool_calls
    assert (call.function.name, call.function.arguments) == ("sky", {"city": "Oslo"})
    assert respond(user("weather"), first, {"role": "tool", "content": "sunny"}, tools=tools).content == "It is sunny."

    Place.model_validate_json(respond(user("hello"), format=Place.model_json_schema()).content)

    assert respond(user(TOO_LONG), greeting, user("sunny")).content == "It is sunny."
    try:
        respond(user(TOO_LONG))
    except ollama.ResponseError as error:
        assert "prompt too long" in error.error
    else:
        raise AssertionError("an overflow was accepted")


url = sys.argv[1]
check_responses(openai.OpenAI(base_url=url + "/v1", api_key="key", max_retries=0))
check_messages(anthropic.Anthropic(base_url=url, api_key="key", max_retries=0))
check_ollama(ollama.Client(url, headers={"Authorization": "Bearer key"}))
