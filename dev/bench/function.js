// It reads nothing, so that what is measured is the call. It answers with a row as plain JSON.
Parse.Cloud.define("showTicket", ({ params, headers }) => {
  if (!params.userId || !headers.sessiontoken) {
    return { error: "Sign in first." };
  }
  return { objectId: params.ticketId, subject: params.subject, status: "open" };
});
