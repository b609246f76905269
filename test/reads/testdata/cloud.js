Parse.Cloud.afterFind("Thinned", ({ objects }) => objects.filter((row) => row.get("n") % 10 !== 0));

// Each class of triggers_test.go is named for what its triggers do.
const before = {
  Narrow: ({ query }) => void query.notEqualTo("kind", "z"),
  Overwrite: ({ query }) => void query.containedIn("org", [org("a"), org("b")]).containedIn("kind", ["x", "y", "z"]),
  Ids: ({ query }) => void query.containedIn("objectId", ["r0004", "r0003", "r0002", "r0001"]),
  Replace: ({ query }) => new Parse.Query(query.className).notEqualTo("kind", "z"),
  Widen: ({ query }) => Parse.Query.or(query, new Parse.Query(query.className).equalTo("kind", "y")),
  Cap: ({ query }) => void query.limit(100),
  Reorder: ({ query }) => void query.descending("kind"),
};

const after = {
  Drop: (rows) => rows.filter((row) => row.get("n") % 10 !== 0),
  Gap: (rows) => rows.filter((row) => row.get("n") >= 1200),
  Sparse: (rows) => rows.filter((row) => row.get("n") % 700 === 1),
  Empty: () => [],
  Blank: (rows) => rows.map((row) => row.unset("flag")),
};

function org(id) {
  return Parse.Object.fromJSON({ className: "Org", objectId: id }).toPointer();
}

const classes = [
  ...Object.keys(before),
  ...Object.keys(after),
  "Cap_Reorder",
  "Cap_Drop",
  "Cap_Gap",
  "Reorder_Drop",
  "Narrow_Sparse",
  "Narrow_Empty",
  "Replace_Drop",
  "Replace_Blank",
  "Replace_Cap",
  "Cap_Reorder_Drop",
  "Cap_Imported",
];

for (const name of classes) {
  const words = name.split("_");
  const befores = words.filter((word) => before[word]).map((word) => before[word]);
  const afters = words.filter((word) => after[word]).map((word) => after[word]);
  if (befores.length > 0) {
    Parse.Cloud.beforeFind(name, ({ query }) => befores.reduce((query, step) => step({ query }) ?? query, query));
  }
  if (afters.length > 0) {
    Parse.Cloud.afterFind(name, ({ objects }) => afters.reduce((rows, step) => step(rows), objects));
  }
}
