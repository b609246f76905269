// Lets a Go test drive a JavaScript MCP client.
//
//   node driver.mjs '{"client": "v2", "url": "...", "token": "...", "version": "2026-07-28"}'
//
// Each line of stdin, {"method": "callTool", "args": [...]}, calls that method of the connected
// client. Each line of stdout is one of:
//
//   {"result": ...} or {"error": "..."}   for connecting, then for each call in turn
//   {"event": {"method", "params"}}       a notification or an elicitation from the server
//
// With "elicit": "accept", "decline" or "cancel", the client offers elicitation and answers so.
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const { client: kind, url, token, version, elicit } = JSON.parse(process.argv[2]);
const identity = { name: "parse-mcp-tests", version: "1" };
const capabilities = elicit ? { elicitation: {} } : {};
const authorization = `Bearer ${token}`;
const httpOptions = { requestInit: { headers: { Authorization: authorization } } };

const print = (message) => console.log(JSON.stringify(message));
const report = async ({ method, params }) => print({ event: { method, params } });

async function v1Client() {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { ElicitRequestSchema } = await import("@modelcontextprotocol/sdk/types.js");
  return { client: new Client(identity, { capabilities }), elicitation: ElicitRequestSchema };
}

const kinds = {
  async v2() {
    const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
    const versionNegotiation = { mode: version === "2026-07-28" ? "auto" : "legacy" };
    return {
      client: new Client(identity, { capabilities, versionNegotiation }),
      elicitation: "elicitation/create",
      transport: new StreamableHTTPClientTransport(new URL(url), httpOptions),
    };
  },
  async v1() {
    const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
    return { ...(await v1Client()), transport: new StreamableHTTPClientTransport(new URL(url), httpOptions) };
  },
  // The arguments are those that the demo prints.
  async "mcp-remote"() {
    const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
    const proxy = fileURLToPath(new URL("node_modules/mcp-remote/dist/proxy.js", import.meta.url));
    const transport = new StdioClientTransport({
      command: process.execPath,
      args: [proxy, url, "--header", "Authorization:${AUTH}"],
      env: { AUTH: authorization, MCP_REMOTE_CONFIG_DIR: process.cwd() },
    });
    return { ...(await v1Client()), transport };
  },
};

async function answer(action) {
  try {
    print({ result: (await action()) ?? null });
  } catch (error) {
    print({ error: String(error) });
  }
}

const { client, transport, elicitation } = await kinds[kind]();
client.fallbackNotificationHandler = report;
if (elicit) {
  client.setRequestHandler(elicitation, async (request) => {
    await report(request);
    return elicit === "accept" ? { action: elicit, content: { approve: true } } : { action: elicit };
  });
}

await answer(async () => {
  await client.connect(transport);
  return { version: client.getNegotiatedProtocolVersion?.() ?? transport.protocolVersion };
});
for await (const line of createInterface({ input: process.stdin })) {
  const { method, args } = JSON.parse(line);
  await answer(() => client[method](...(args ?? [])));
}
await client.close();
