Parse.Cloud.define("echo", (request) => request.params);

Parse.Cloud.define("complain", (request) => {
  throw new Parse.Error(Parse.Error.SCRIPT_FAILED, `cannot take ${request.params.text}`);
});
