// An OAuth issuer for the tests of auth jwt: oidc-provider, whose sign-in page takes any name.
//
//   node issuer.mjs '{"port": 9000}'
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";
import { serve } from "./lines.mjs";

console.info = console.error; // stdout is the test's
const { port } = JSON.parse(process.argv[2]);
const issuer = `http://127.0.0.1:${port}`;
let handle;

function useNewKey() {
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  handle = new Provider(issuer, {
    jwks: { keys: [{ ...key, kid: randomUUID(), use: "sig" }] },
    scopes: ["openid", "offline_access", "notes"],
    clients: [{ client_id: "robot", client_secret: "secret", grant_types: ["client_credentials"], redirect_uris: [], response_types: [] }],
    extraTokenClaims: () => ({ org: { slug: "acme" }, groups: ["support"], seat: 12345678901 }),
    features: {
      clientCredentials: { enabled: true },
      registration: { enabled: true },
      resourceIndicators: {
        useGrantedResource: () => true,
        getResourceServerInfo: (_, audience) => ({ audience, scope: "notes", accessTokenFormat: "jwt" }),
      },
    },
  }).callback();
}

useNewKey();
const server = createServer((request, response) => handle(request, response)).listen(port, "127.0.0.1");
await once(server, "listening");

await serve({
  useNewKey,
  async token(resource, scope) {
    const response = await fetch(`${issuer}/token`, {
      method: "POST",
      headers: { Authorization: `Basic ${btoa("robot:secret")}` },
      body: new URLSearchParams({ grant_type: "client_credentials", resource, scope }),
    });
    const body = await response.json();
    if (!response.ok) throw new Error(JSON.stringify(body));
    return body.access_token;
  },
  stop() {
    server.close().closeAllConnections();
  },
});
server.close().closeAllConnections();
