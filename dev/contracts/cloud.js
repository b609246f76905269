// Cloud Code of the sample contract service. No row has an ACL, so these triggers are all that guards
// the data. Invoice and Note have none.

const { createHmac } = require("node:crypto");

// A user has one profile for each company that they work for.
async function profilesOf(user) {
  if (!user) {
    throw new Parse.Error(Parse.Error.OPERATION_FORBIDDEN, "Sign in first.");
  }
  return new Parse.Query("Profile").equalTo("user", user).find({ useMasterKey: true });
}

const companyOf = (row) => row.get("company");

// containedIn and equalTo replace whatever the client asked of the same key.
for (const className of ["Profile", "Customer", "Contract"]) {
  Parse.Cloud.beforeFind(className, async ({ query, user, master }) => {
    if (master) {
      return;
    }
    const companies = (await profilesOf(user)).map(companyOf);
    if (companies.length === 1) {
      query.equalTo("company", companies[0]);
    } else {
      query.containedIn("company", companies);
    }
  });
}

Parse.Cloud.beforeFind("Company", async ({ query, user, master }) => {
  if (!master) {
    const ids = (await profilesOf(user)).map((profile) => companyOf(profile).id);
    query.containedIn("objectId", ids);
  }
});

// A link works only for the user whom it was signed for.
function sign(url, user) {
  const signature = createHmac("sha256", "sample-signing-key").update(`${user.id} ${url}`).digest("hex");
  return `${url}?signature=${signature}`;
}

// Only a company's managers see its confidential contracts.
Parse.Cloud.afterFind("Contract", async ({ objects, user, master }) => {
  if (master) {
    return objects;
  }
  const profiles = await profilesOf(user);
  const managed = profiles.filter((profile) => profile.get("manager")).map((profile) => companyOf(profile).id);
  const shown = objects.filter((contract) => !contract.get("confidential") || managed.includes(companyOf(contract).id));
  for (const contract of shown) {
    if (contract.has("fileUrl")) {
      contract.set("fileUrl", sign(contract.get("fileUrl"), user));
    }
  }
  return shown;
});

// The functions are the app's API. Like many, they use the master key, trust the userId that the app's
// own screens fill in, return plain JSON, and report a failure as { error }.
const asMaster = { useMasterKey: true };

Parse.Cloud.define("getReport", async ({ params }) => {
  const profiles = await profilesOf(Parse.User.createWithoutData(params.userId));
  const managed = profiles.filter((profile) => profile.get("manager")).map((profile) => companyOf(profile).id);
  const query = new Parse.Query("Contract").containedIn("company", profiles.map(companyOf));
  const contracts = await query.equalTo("status", params.status).include("customer").ascending("objectId").find(asMaster);
  const shown = contracts.filter((contract) => !contract.get("confidential") || managed.includes(companyOf(contract).id));
  return { total: shown.length, contracts: shown.map((contract) => contract.toJSON()) };
});

const statusBefore = { sent: "draft", signed: "sent", declined: "sent" };

Parse.Cloud.define("setStatus", async ({ params, headers }) => {
  const session = await new Parse.Query("_Session").equalTo("sessionToken", headers.sessiontoken ?? "").first(asMaster);
  if (!session) {
    return { error: "Sign in first." };
  }
  const contract = await new Parse.Query("Contract").get(params.docId, asMaster);
  if (contract.get("status") !== statusBefore[params.status]) {
    return { error: `A contract that is ${contract.get("status")} cannot be ${params.status}.` };
  }
  await contract.save({ status: params.status }, asMaster);
  const text = `${params.status} for ${params.customer.id}: ${params.reason}`;
  await new Parse.Object("Note").save({ owner: Parse.User.createWithoutData(params.userId), contract, text }, asMaster);
  return contract.toJSON();
});
