Parse.Cloud.beforeSubscribe("Post", ({ user }) => {
  if (user?.get("username") === "banned") {
    // A common slip, which puts the text where the code belongs.
    throw new Parse.Error("Not for you");
  }
});
