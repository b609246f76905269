// Each profile class holds the same rows, behind a different beforeFind.
Parse.Cloud.beforeFind("Overwritten", (request) => {
  request.query.exists("user");
});
Parse.Cloud.beforeFind("Replaced", () => new Parse.Query("Replaced"));
Parse.Cloud.beforeFind("Throwing", () => {
  throw "sign in first";
});

Parse.Cloud.define("echo", (request) => ({ id: request.params.objectId, to: request.params.to?.id }));
