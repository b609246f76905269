// The triggers of each class run the steps that the test last gave for it. Plain has no trigger.
let rules = {};

Parse.Cloud.define("setRules", ({ params }) => void (rules = JSON.parse(params.rules)), { requireMaster: true });

function stepsFor(className, { user, master }) {
  const who = master ? "master" : (user?.id ?? "public");
  return (rules[className] ?? []).filter((step) => !step.spares.includes(who));
}

// The test asks in this order for all that a caller is shown. A cap or another order hides no row.
const isSurvey = (query) => query.toJSON().order === "objectId,updatedAt";

const me = (user) => Parse.User.createWithoutData(user?.id ?? "nobody");

const before = {
  narrow(query, { column, values }, user) {
    if (column === "owner") return query.equalTo("owner", me(user));
    return column === "rank" ? query.greaterThan(column, values[0]) : query.notEqualTo(column, values[0]);
  },
  overwrite: (query, { column, values }) =>
    values.length === 1 ? query.equalTo(column, values[0]) : query.containedIn(column, values),
  replace: (query, { column, values }) => new Parse.Query(query.className).containedIn(column, values),
  widen: (query, { column, values }) =>
    Parse.Query.or(query, new Parse.Query(query.className).containedIn(column, values)),
  cap(query, { values }, user, survey) {
    return survey ? query : query.limit(values[0]);
  },
  clamp(query, { values }, user, survey) {
    return survey ? query : query.limit(Math.min(query.toJSON().limit || 100, values[0]));
  },
  reorder: (query, { column }, user, survey) => (survey ? query : query.descending(column)),
};

const isOwn = (row, user) => user !== undefined && row.get("owner")?.id === user.id;

// Each returns whether the row stays.
const after = {
  drop(row, { column, values }, user) {
    if (column === "owner") return isOwn(row, user);
    return values.includes(column === "objectId" ? row.id : row.get(column));
  },
  blank(row, { column, unlessOwn }, user) {
    if (!(unlessOwn && isOwn(row, user))) row.unset(column);
    return true;
  },
  mask(row, { column, unlessOwn }, user) {
    if (!(unlessOwn && isOwn(row, user))) row.set(column, "***");
    return true;
  },
  change(row, { column }, user) {
    const value = row.get(column);
    if (value !== undefined) row.set(column, column === "score" ? value * 10 : `${value}-${user?.id}`);
    return true;
  },
};

for (const className of ["Early", "Both", "Twin", "Blind"]) {
  Parse.Cloud.beforeFind(className, (request) => {
    const survey = isSurvey(request.query);
    return stepsFor(className, request)
      .filter((step) => before[step.kind])
      .reduce((query, step) => before[step.kind](query, step, request.user, survey), request.query);
  });
}

for (const className of ["Late", "Both", "Twin", "Blind", "BlindLate"]) {
  Parse.Cloud.afterFind(className, (request) => {
    const steps = stepsFor(className, request).filter((step) => after[step.kind]);
    return request.objects.filter((row) => steps.every((step) => after[step.kind](row, step, request.user)));
  });
}
