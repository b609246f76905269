// Guarded has no ACLs. Its triggers show a user their own rows, less every seventh, with a masked note.
Parse.Cloud.beforeFind("Guarded", (request) => {
  if (!request.master) request.query.equalTo("ownerId", request.user.id);
});

Parse.Cloud.afterFind("Guarded", (request) => {
  if (request.master) return request.objects;
  const shown = request.objects.filter((row) => row.get("number") % 7 !== 0);
  for (const row of shown) row.set("note", "masked");
  return shown;
});
