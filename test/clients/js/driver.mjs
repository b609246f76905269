// Lets a Go test drive a JavaScript MCP client.
//
//   node driver.mjs '{"client": "v2", "url": "...", "token": "...", "version": "2026-07-28"}'
//
// The first answer is to connecting, and calls then go to the connected client. The events are the
// server's notifications and elicitations, and with no token, the address at which to sign in.
//
// With "elicit": "accept", "decline" or "cancel", the client offers elicitation and answers so.
import { fileURLToPath } from "node:url";
import { answer, report, serve } from "./lines.mjs";
import { reportAddressIn, startSignIn } from "./signin.mjs";

const { client: kind, url, token, version, elicit } = JSON.parse(process.argv[2]);
const identity = { name: "parse-mcp-tests", version: "1" };
const capabilities = elicit ? { elicitation: {} } : {};
const authorization = `Bearer ${token}`;
const signIn = token || kind === "mcp-remote" ? undefined : await startSignIn();
const httpOptions = signIn ? { authProvider: signIn.provider } : { requestInit: { headers: { Authorization: authorization } } };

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
      args: token ? [proxy, url, "--header", "Authorization:${AUTH}"] : [proxy, url],
      // With this PATH and BROWSER it opens no window, and only prints the address.
      env: { AUTH: authorization, MCP_REMOTE_CONFIG_DIR: process.cwd(), PATH: process.cwd(), BROWSER: "true" },
      stderr: "pipe",
    });
    reportAddressIn(transport.stderr);
    return { ...(await v1Client()), transport };
  },
};

let client;

async function connect() {
  const made = await kinds[kind]();
  client = made.client;
  client.fallbackNotificationHandler = report;
  if (elicit) {
    client.setRequestHandler(made.elicitation, async (request) => {
      await report(request);
      return elicit === "accept" ? { action: elicit, content: { approve: true } } : { action: elicit };
    });
  }
  try {
    await client.connect(made.transport);
  } catch (error) {
    if (!signIn?.isUnderWay()) throw error;
    const reply = await signIn.finish();
    await made.transport.finishAuth(kind === "v1" ? reply.get("code") : reply);
    return connect();
  }
  return { version: client.getNegotiatedProtocolVersion?.() ?? made.transport.protocolVersion };
}

await answer(connect);
await serve(client);
await client.close();
