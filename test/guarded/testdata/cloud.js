// A user finds their own team's rows, less the drafts. Nobody sees a note, or the body of a sealed row.
for (const name of ["Doc", "Feed", "Backlog"]) {
  Parse.Cloud.beforeFind(name, ({ query, user, master }) => {
    if (!master) query.equalTo("team", user?.get("team") ?? "none");
  });
  Parse.Cloud.afterFind(name, ({ objects, master }) => {
    if (master) return objects;
    for (const row of objects) {
      row.unset("note");
      if (row.get("sealed")) row.set("body", "sealed kiwi");
    }
    return objects.filter((row) => !row.get("draft"));
  });
}

// A Case shows the tenant that it is lent to in place of its own, and neither its owner nor its true cost.
Parse.Cloud.afterFind("Case", ({ objects }) =>
  objects.map((row) => row.set("org", row.get("lentTo") ?? row.get("org")).set("cost", 0).unset("owner").unset("note")),
);
