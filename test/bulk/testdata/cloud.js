// Cloud Code for the tests of keys, changes to many rows, and undo.

Parse.Cloud.beforeSave("Tidy", ({ object }) => {
  if (object.get("title") === "forbidden") {
    throw new Parse.Error(400, "That title is not allowed.");
  }
  object.set("title", object.get("title")?.trim());
});

Parse.Cloud.afterFind("Masked", ({ objects }) => {
  for (const object of objects) {
    object.set("title", object.get("title")?.replace(/\d/g, "*"));
  }
  return objects;
});

Parse.Cloud.afterFind("Stripped", ({ objects }) => {
  for (const object of objects) {
    object.set("title", undefined);
  }
  return objects;
});

Parse.Cloud.define("echo", ({ params }) => params.value ?? JSON.parse(params.json));

Parse.Cloud.define("bump", async ({ params, user }) => {
  const options = { sessionToken: user.getSessionToken() };
  const task = await new Parse.Query("Task").get(params.objectId, options);
  await task.increment("points").save(null, options);
  if (params.thenFail) {
    throw new Parse.Error(141, "Too late.");
  }
  return task;
});
