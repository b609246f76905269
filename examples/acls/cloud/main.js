Parse.Cloud.define("workload", async ({ user, params }) => {
  const query = new Parse.Query("Task")
    .equalTo("assignee", Parse.User.createWithoutData(params.userId))
    .notEqualTo("status", "done");
  return { open: await query.count({ sessionToken: user?.getSessionToken() }) };
});

// It reads and saves as the caller, so the task's ACL decides who can claim it.
Parse.Cloud.define(
  "claimTask",
  async ({ user, params }) => {
    const asCaller = { sessionToken: user.getSessionToken() };
    const task = await new Parse.Query("Task").get(params.taskId, asCaller);
    return task.save({ assignee: user.toPointer(), status: "doing" }, asCaller);
  },
  { requireUser: true, fields: { taskId: { type: String, required: true } } },
);
