"""A conversation with a model, in each provider's dialect.

Imports are slow in an emulated VM, so this does without typing, dataclasses and urllib.request.
"""

from __future__ import annotations

import http.client
import json
import os
import time
from urllib.parse import urlsplit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TRIES = 5


class ChatError(Exception):
    pass


class Tool:
    """A tool whose arguments are all strings."""

    def __init__(self, name: str, description: str, arguments: list[str]) -> None:
        self.name = name
        self.description = description
        properties = {argument: {"type": "string"} for argument in arguments}
        self.schema = {"type": "object", "properties": properties, "required": arguments}

    def declare(self, schema_field: str) -> dict[str, object]:
        return {"name": self.name, "description": self.description, schema_field: self.schema}


class Call:
    def __init__(self, id: str | None, name: str, arguments: object) -> None:
        self.id = id
        self.name = name
        self.arguments = arguments


def post(url: str, headers: dict[str, str], body: object) -> Any:
    """Tries again after a provider's passing fault. The relay's refusals are 400s, and final."""
    parts = urlsplit(url)
    for attempt in range(1, TRIES + 1):
        wait = 2.0 ** (attempt - 1)
        connection = http.client.HTTPConnection(parts.netloc)
        try:
            all_headers = {"Content-Type": "application/json", **headers}
            connection.request("POST", parts.path, json.dumps(body).encode(), all_headers)
            answer = connection.getresponse()
            text = answer.read().decode(errors="replace")
            if answer.status == 200:
                return json.loads(text)
            fault = f"status {answer.status}: {text}"
            if answer.status < 500 and answer.status not in (408, 429):
                break
            if (after := answer.getheader("Retry-After", "")).isdigit():
                wait = min(int(after), 60)
        except (OSError, ValueError, http.client.HTTPException) as error:
            fault = repr(error)
        finally:
            connection.close()
        if attempt < TRIES:
            print(f"{fault}; trying again in {wait:g} s", flush=True)
            time.sleep(wait)
    raise ChatError(fault)


class OpenAI:
    def __init__(self, model: str, instructions: str, task: str, tools: list[Tool]) -> None:
        self.messages: list[Any] = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": task},
        ]
        functions = [tool.declare("parameters") for tool in tools]
        self.body = {
            "model": model,
            "messages": self.messages,
            "tools": [{"type": "function", "function": function} for function in functions],
        }

    def ask(self) -> tuple[str, list[Call]]:
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        answer = post(url, {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}, self.body)
        message = answer["choices"][0]["message"]
        text, wanted = message.get("content"), message.get("tool_calls") or []
        self.messages.append({"role": "assistant", "content": text, "tool_calls": wanted})
        calls = []
        for call in wanted:
            try:
                arguments = json.loads(call["function"]["arguments"])
            except ValueError:
                arguments = None
            calls.append(Call(call["id"], call["function"]["name"], arguments))
        return text or "", calls

    def tell(self, results: list[tuple[Call, str]]) -> None:
        for call, result in results:
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


class Anthropic:
    def __init__(self, model: str, instructions: str, task: str, tools: list[Tool]) -> None:
        self.messages: list[Any] = [{"role": "user", "content": task}]
        self.body = {
            "model": model,
            "max_tokens": 8192,
            "system": instructions,
            "messages": self.messages,
            "tools": [tool.declare("input_schema") for tool in tools],
        }

    def ask(self) -> tuple[str, list[Call]]:
        headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "2023-06-01"}
        answer = post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", headers, self.body)
        blocks = answer["content"]
        self.messages.append({"role": "assistant", "content": blocks})
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        wanted = [block for block in blocks if block["type"] == "tool_use"]
        return text, [Call(call["id"], call["name"], call["input"]) for call in wanted]

    def tell(self, results: list[tuple[Call, str]]) -> None:
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": result}
            for call, result in results
        ]
        self.messages.append({"role": "user", "content": blocks})


class Gemini:
    def __init__(self, model: str, instructions: str, task: str, tools: list[Tool]) -> None:
        self.path = f"/v1beta/models/{model}:generateContent"
        self.contents: list[Any] = [{"role": "user", "parts": [{"text": task}]}]
        functions = [tool.declare("parameters") for tool in tools]
        self.body = {
            "systemInstruction": {"parts": [{"text": instructions}]},
            "contents": self.contents,
            "tools": [{"functionDeclarations": functions}],
        }

    def ask(self) -> tuple[str, list[Call]]:
        url = os.environ["GOOGLE_GEMINI_BASE_URL"] + self.path
        answer = post(url, {"x-goog-api-key": os.environ["GEMINI_API_KEY"]}, self.body)
        # A blocked prompt has no candidate, and an answer that was all thought has no parts.
        parts = (answer.get("candidates") or [{}])[0].get("content", {}).get("parts", [])
        self.contents.append({"role": "model", "parts": parts})
        text = "".join(part.get("text", "") for part in parts)
        wanted = [part["functionCall"] for part in parts if "functionCall" in part]
        return text, [Call(call.get("id"), call["name"], call.get("args")) for call in wanted]

    def tell(self, results: list[tuple[Call, str]]) -> None:
        parts = []
        for call, result in results:
            response: dict[str, object] = {"name": call.name, "response": {"output": result}}
            if call.id:
                response["id"] = call.id
            parts.append({"functionResponse": response})
        self.contents.append({"role": "user", "parts": parts})


CHATS: dict[str, type[OpenAI | Anthropic | Gemini]] = {
    "openai": OpenAI,
    "anthropic": Anthropic,
    "gemini": Gemini,
}
