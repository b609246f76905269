// Texts go to a class, where a test can read them. JSON options cannot hold this function.
Parse.Server.auth.mfa.sendSMS = (code, mobile) => new Parse.Object("Text").save({ code, mobile }, { useMasterKey: true });

Parse.Cloud.beforeLogin(({ object }) => {
  if (object.get("banned")) throw new Parse.Error(403, "Your account is <suspended>.");
});
