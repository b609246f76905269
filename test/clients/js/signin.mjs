// What an application adds to an MCP client for OAuth: somewhere to keep tokens, and a loopback
// address for the browser to come back to. The address to open goes to the test, as an event.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { report } from "./lines.mjs";

const open = (url) => report({ method: "open", params: { url } });

export async function startSignIn() {
  const server = createServer().listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  const redirectUrl = `http://127.0.0.1:${server.address().port}/callback`;
  const state = randomUUID();
  const kept = {};
  let callback;

  const provider = {
    redirectUrl,
    clientMetadata: {
      client_name: "TypeScript client",
      redirect_uris: [redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      token_endpoint_auth_method: "none",
    },
    state: () => state,
    redirectToAuthorization(url) {
      callback = once(server.ref(), "request");
      return open(url);
    },
  };
  for (const name of ["ClientInformation", "Tokens", "CodeVerifier", "DiscoveryState"]) {
    provider[name[0].toLowerCase() + name.slice(1)] = () => kept[name];
    provider[`save${name}`] = (value) => void (kept[name] = value);
  }

  return {
    provider,
    isUnderWay: () => callback !== undefined,
    async finish() {
      const [request, response] = await callback;
      callback = undefined;
      response.setHeader("Connection", "close").end("Signed in.");
      server.close();
      const reply = new URL(request.url, redirectUrl).searchParams;
      if (reply.get("state") !== state) throw new Error("the state did not come back");
      return reply;
    },
  };
}

// Passes mcp-remote's log on, and picks out the address that it prints on a line of its own.
export function reportAddressIn(log) {
  createInterface({ input: log }).on("line", (line) => {
    console.error(line);
    if (/^http\S+code_challenge=/.test(line)) open(line);
  });
}
