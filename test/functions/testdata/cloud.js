// The contract service, with functions that misbehave.

require("../../../dev/contracts/cloud.js");

const asMaster = { useMasterKey: true };

// Each call is kept as it came, where only the master key can read it.
async function record({ params, headers }) {
  const sent = JSON.stringify({ params, headers });
  const call = new Parse.Object("Call", { tag: params.tag, sent });
  call.setACL(new Parse.ACL());
  await call.save(null, asMaster);
}

Parse.Cloud.define("echo", async (request) => {
  await record(request);
  const { params, headers } = request;
  const token = headers["x-parse-session-token"] ?? "";
  const text = JSON.stringify({ params, headers });
  switch (params.how) {
    case "throw":
      throw new Parse.Error(141, text);
    case "throw at the cut":
      throw new Parse.Error(141, "x".repeat(275) + token);
    case "report":
      return { error: { message: text } };
  }
  const spellings = [encodeURIComponent(token), Buffer.from(token).toString("base64"), token.slice(2)];
  for (const before of ["a", "ab", "abc"]) {
    spellings.push(Buffer.from(before + token + "!").toString("base64"));
  }
  spellings.push(Buffer.from(token).toString("hex"));
  return { params, seen: Object.values(headers), text, spellings, [token]: 1 };
});

// It returns whatever it is sent, which the tests send as text.
Parse.Cloud.define("give", ({ params }) => JSON.parse(params.json));

Parse.Cloud.define("everyRow", async ({ params }) => {
  const query = new Parse.Query(params.class).includeAll().ascending("objectId").limit(1000);
  return { rows: (await query.find(asMaster)).map((row) => row.toJSON()) };
});

Parse.Cloud.define("many", () => ({ total: 5000, items: Array.from({ length: 5000 }, (_, n) => ({ n, text: "x".repeat(50) })) }));
