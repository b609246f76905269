Parse.Cloud.beforeLogin((request) => {
  if (request.ip !== '127.0.0.1') throw new Parse.Error(141, `No sign-in from ${request.ip}.`);
});
