// Each class has the same rows, and its own way to get between a query and its answer.

Parse.Cloud.beforeFind("Narrowed", (request) => {
  request.query.notEqualTo("hidden", true);
});

Parse.Cloud.afterFind("Thinned", (request) => request.objects.filter((row) => !row.get("hidden")));

Parse.Cloud.afterFind("Masked", (request) => {
  for (const row of request.objects) {
    row.set("cost", 1);
    row.set("name", "masked");
  }
  return request.objects;
});

Parse.Cloud.beforeFind("Ordered", (request) => {
  request.query.descending("cost").addAscending("objectId");
});

Parse.Cloud.beforeFind("Pinned", (request) => {
  const asked = request.query.toJSON().order ?? "objectId";
  request.query.ascending(["hidden", ...asked.split(",")]);
});
