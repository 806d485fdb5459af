"""Embed, rerank and chat on one server with the official clients. Usage: retrieval.py URL"""

import sys

import ollama
import openai

HELLO = [-0.03818, 0.03291, -0.00546, 0.01437]  # from transformers


def main(url: str) -> None:
    client = openai.OpenAI(base_url=url + "/v1", api_key="key", max_retries=0)
    reply = client.embeddings.create(model="embedder", input=["Hello, world!", "Another text"])
    vector = reply.data[0].embedding
    assert all(abs(got - want) < 2e-4 for got, want in zip(vector, HELLO, strict=False)), vector[:4]
    assert (len(vector), reply.usage.prompt_tokens) == (384, 10)

    other = ollama.Client(url).embed(model="embedder", input="Hello, world!").embeddings[0]
    assert all(abs(a - b) < 1e-7 for a, b in zip(vector, other, strict=True))

    documents = ["Oslo is cold.", "Rome is the capital of Italy."]
    body = {"model": "reranker", "query": "What is the capital of Italy?", "documents": documents}
    ranking = client.post("/rerank", body=body, cast_to=object)
    assert isinstance(ranking, dict)
    assert [result["index"] for result in ranking["results"]] == [1, 0]
    assert ranking["results"][0]["relevance_score"] > 0.999

    question = f"{documents[1]} {body['query']}"
    answer = client.chat.completions.create(
        model="chat", messages=[{"role": "user", "content": question}], temperature=0, max_tokens=20
    )
    assert "Rome" in (answer.choices[0].message.content or "")


if __name__ == "__main__":
    main(*sys.argv[1:])
