// Cloud Code for the tests of writing back what was read.

Parse.Cloud.beforeSave("CheckedJob", () => {});

Parse.Cloud.afterSave("LoggedJob", () => {});

// Hides one key, and masks another and the members of a list.
Parse.Cloud.afterFind("MaskedJob", ({ objects, master }) => {
  for (const job of master ? [] : objects) {
    const info = { ...job.get("info"), card: "****" };
    delete info.secret;
    job.set("info", info);
    job.set("tags", (job.get("tags") ?? []).map((tag) => `${tag[0]}***`));
    job.set("state", "masked");
  }
  return objects;
});

// Says what it was given, with Dates told from strings.
Parse.Cloud.define("describe", ({ params }) =>
  JSON.stringify(params, function (key, value) {
    return this[key] instanceof Date ? `Date ${value}` : value;
  }),
);
