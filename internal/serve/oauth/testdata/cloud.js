// Texts go to a class, where a test can read them. JSON options cannot hold this function.
Parse.Server.auth.mfa.sendSMS = async (code, mobile) => {
  const isDown = await new Parse.Query("Outage").equalTo("mobile", mobile).first({ useMasterKey: true });
  if (isDown) throw new Error("connect ECONNREFUSED sms.internal:443");
  await new Parse.Object("Text").save({ code, mobile }, { useMasterKey: true });
};

Parse.Cloud.beforeLogin(({ object }) => {
  if (object.get("banned")) throw new Parse.Error(403, "Your account is <suspended>.");
  if (object.get("fault") === "bug") return object.get("plan").name;
  if (object.get("fault")) throw new Error(object.get("fault"));
});

Parse.Cloud.afterFind(Parse.User, async ({ objects }) => {
  const masks = await new Parse.Query("Mask").find({ useMasterKey: true });
  for (const user of objects) {
    const mask = masks.find((row) => row.get("userId") === user.id);
    if (mask) user.set("username", mask.get("shownAs"));
  }
  return objects;
});
