// A plain, a streamed and two tool calls with each maker's SDK, which only the environment sets up.
// Run from the folder that holds node_modules, with this file on standard input. Prints JSON.
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import OpenAI from "openai";

const tool = { name: "weather", description: "The weather in a city." };
const schema = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const user = (content) => [{ role: "user", content }];
const report = ({ city }) => `It rains in ${city}.`;

async function collect(stream, pick) {
  const pieces = [];
  for await (const event of stream) pieces.push(pick(event));
  return pieces.filter(Boolean);
}

function chat(model) {
  const api = new OpenAI().chat.completions;
  const ask = (body, streamed) =>
    streamed ? api.stream(body).finalChatCompletion() : api.create(body);
  return {
    plain: async (text) => (await ask({ model, messages: user(text) })).choices[0].message.content,
    streamed: async (text) =>
      collect(
        await api.create({ model, messages: user(text), stream: true }),
        (chunk) => chunk.choices[0]?.delta.content,
      ),
    async tools(text, streamed) {
      const tools = [{ type: "function", function: { ...tool, parameters: schema } }];
      const body = { model, messages: user(text), tools };
      const { message } = (await ask(body, streamed)).choices[0];
      const [call] = message.tool_calls;
      const content = report(JSON.parse(call.function.arguments));
      body.messages.push(message, { role: "tool", tool_call_id: call.id, content });
      return (await ask(body, streamed)).choices[0].message.content;
    },
  };
}

function responses(model) {
  const api = new OpenAI().responses;
  const ask = (body, streamed) => (streamed ? api.stream(body).finalResponse() : api.create(body));
  return {
    plain: async (input) => (await ask({ model, input })).output_text,
    streamed: async (input) =>
      collect(
        await api.create({ model, input, stream: true }),
        (event) => event.type === "response.output_text.delta" && event.delta,
      ),
    async tools(text, streamed) {
      const tools = [{ type: "function", ...tool, parameters: schema, strict: false }];
      const body = { model, input: user(text), tools };
      const answer = await ask(body, streamed);
      const call = answer.output.find((item) => item.type === "function_call");
      const output = report(JSON.parse(call.arguments));
      body.input.push(...answer.output);
      body.input.push({ type: "function_call_output", call_id: call.call_id, output });
      return (await ask(body, streamed)).output[0].content[0].text;
    },
  };
}

function anthropic(name) {
  const api = new Anthropic().messages;
  const model = { model: name, max_tokens: 1024 };
  const ask = (body, streamed) => (streamed ? api.stream(body).finalMessage() : api.create(body));
  return {
    plain: async (text) => (await ask({ ...model, messages: user(text) })).content[0].text,
    streamed: async (text) =>
      collect(
        await api.create({ ...model, messages: user(text), stream: true }),
        (event) => event.delta?.text,
      ),
    async tools(text, streamed) {
      const body = { ...model, messages: user(text), tools: [{ ...tool, input_schema: schema }] };
      const { content } = await ask(body, streamed);
      const call = content.find((block) => block.type === "tool_use");
      const result = { type: "tool_result", tool_use_id: call.id, content: report(call.input) };
      body.messages.push({ role: "assistant", content }, ...user([result]));
      return (await ask(body, streamed)).content[0].text;
    },
    count: async (text) =>
      (await api.countTokens({ model: name, messages: user(text) })).input_tokens,
  };
}

function gemini(model) {
  const { models, chats } = new GoogleGenAI({});
  return {
    plain: async (contents) => (await models.generateContent({ model, contents })).text,
    streamed: async (contents) =>
      collect(await models.generateContentStream({ model, contents }), (chunk) => chunk.text),
    async tools(text, streamed) {
      const functionDeclarations = [{ ...tool, parametersJsonSchema: schema }];
      const session = chats.create({ model, config: { tools: [{ functionDeclarations }] } });
      const ask = async (message) =>
        streamed
          ? collect(await session.sendMessageStream({ message }), (chunk) => chunk)
          : [await session.sendMessage({ message })];
      const [call] = (await ask(text)).flatMap((chunk) => chunk.functionCalls ?? []);
      const functionResponse = { name: call.name, response: { output: report(call.args) } };
      return (await ask({ functionResponse })).map((chunk) => chunk.text).join("");
    },
    count: async (contents) => (await models.countTokens({ model, contents })).totalTokens,
  };
}

const [dialect, model] = process.argv.slice(2);
const sdk = { "openai-chat": chat, "openai-responses": responses, anthropic, gemini }[dialect](model);
const seen = {
  count: await sdk.count?.("Say hello."),
  plain: await sdk.plain("Say hello."),
  streamed: await sdk.streamed("Say hello."),
  tools: await sdk.tools("What is the weather?", false),
  streamed_tools: await sdk.tools("What is the weather?", true),
  // The grant's calls are used up by now.
  refusal: await sdk.plain("Say hello.").catch(({ status, message }) => ({ status, message })),
};
console.log(JSON.stringify(seen));
