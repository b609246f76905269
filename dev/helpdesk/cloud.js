// Cloud Code of the sample help desk.

// A customer's reply hands a pending ticket back to staff.
Parse.Cloud.afterSave("Comment", async ({ object, user }) => {
  if (!user) {
    return;
  }
  const caller = { sessionToken: user.getSessionToken() };
  const ticket = await object.get("ticket").fetch(caller);
  if (ticket.get("status") === "pending" && ticket.get("requester").id === user.id) {
    await ticket.save({ status: "open" }, caller);
  }
});

// Reads and writes as the caller, so the ticket's ACL decides who may close it.
Parse.Cloud.define(
  "closeTicket",
  async ({ params, user, master }) => {
    const caller = master ? { useMasterKey: true } : { sessionToken: user?.getSessionToken() };
    const ticket = await new Parse.Query("Ticket").get(params.objectId, caller);
    if (params.dry_run) {
      return { from: ticket.get("status"), to: "closed" };
    }
    if (ticket.get("status") !== "closed") {
      await ticket.save({ status: "closed", closedAt: new Date() }, caller);
    }
    return { objectId: ticket.id, status: ticket.get("status") };
  },
  { fields: { objectId: { type: String, required: true } } },
);

// Like many functions, it believes the userId that the app's own screens send, and returns plain JSON.
Parse.Cloud.define(
  "replyToTicket",
  async ({ params: { ticketId, message, userId }, user }) => {
    const caller = { sessionToken: user.getSessionToken() };
    const ticket = await new Parse.Query("Ticket").get(ticketId, caller);
    const readers = new Parse.ACL();
    for (const subject of Object.keys(ticket.getACL().toJSON())) {
      readers.setReadAccess(subject, true);
    }
    const author = Parse.User.createWithoutData(userId);
    const comment = new Parse.Object("Comment", { ticket: ticket.toPointer(), org: ticket.get("org"), author });
    await comment.save({ body: message, ACL: readers }, caller);
    return comment.toJSON();
  },
  { requireUser: true, fields: ["ticketId", "message", "userId"] },
);
