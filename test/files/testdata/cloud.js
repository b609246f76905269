// Signed keeps its files on a host that gives them only for a signature, which an afterFind adds.
const { createHmac } = require("node:crypto");

function signed(link) {
  const url = new URL(link);
  url.searchParams.set("signature", createHmac("sha256", "sample-key").update(url.pathname).digest("hex"));
  return url.href;
}

Parse.Cloud.afterFind("Signed", ({ objects, user }) => {
  for (const row of user?.getUsername() === "ann" ? objects : []) {
    const name = row.get("doc").name();
    row.set("doc", Parse.File.fromJSON({ __type: "File", name, url: signed(`${row.get("host")}/${name}`) }));
    row.set("link", signed(row.get("link")));
  }
  return objects;
});

// A File that reaches a trigger without its url ends Parse Server's process.
Parse.Cloud.beforeSave("Note", () => {});

let hasLapsed = false;

Parse.Cloud.beforeSave(Parse.File, ({ file, user, master }) => {
  if (!master && user?.getUsername() !== "ann") {
    throw new Error("Only Ann uploads.");
  }
  if (file.name() === "unwanted.txt") {
    throw new Error("Not that one.");
  }
  if (file.name() === "lapse.txt" && !hasLapsed) {
    hasLapsed = true;
    throw new Error("The storage is away.");
  }
});
