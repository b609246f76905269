// Does to Parse Server what version 2.3.0 of the npm package router does.
const routers = Object.values(require.cache).find(({ id }) => id.endsWith("/lib/PromiseRouter.js"));
const { prototype } = routers.exports.default;
const { match } = prototype;
prototype.match = function (method, path) {
  const found = match.call(this, method, path);
  return found && { handler: found.handler };
};

Parse.Cloud.define("countNotes", () => new Parse.Query("Note").count());
