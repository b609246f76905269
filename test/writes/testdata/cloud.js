// Cloud Code for the tests of writes and methods.

const master = { useMasterKey: true };

Parse.Cloud.beforeSave("Task", ({ object }) => {
  if (object.get("title") === "forbidden") {
    throw new Parse.Error(142, "That title is not allowed.");
  }
  if (object.get("title") === "stamped") {
    object.set("cost", 4242);
  }
});

// Leaves a row behind, so that a test can tell whether it ran and with what.
Parse.Cloud.define("record", async ({ params, user, master: asMaster }) => {
  const call = { params, by: asMaster ? "master" : user.id };
  if (!params.dry_run) {
    await new Parse.Object("Call").save(call, master);
  }
  return call;
});

Parse.Cloud.define("everything", () => new Parse.Query("Task").containedIn("objectId", ["a1", "b1"]).include("card").find(master));

Parse.Cloud.define("huge", () => "x".repeat(100000));

Parse.Cloud.define("fails", () => {
  throw new Parse.Error(141, "Not today.");
});
