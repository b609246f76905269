const asMaster = { useMasterKey: true };

function refuse(message) {
  throw new Parse.Error(Parse.Error.OPERATION_FORBIDDEN, message);
}

async function employeeOf(user) {
  const employee = user && (await new Parse.Query("Employee").equalTo("user", user).first(asMaster));
  return employee ?? refuse("Only employees have expenses.");
}

// A manager finds the expenses of their department, and anyone else their own.
Parse.Cloud.beforeFind("Expense", async ({ master, user, query }) => {
  if (master) return;
  const employee = await employeeOf(user);
  if (employee.get("isManager")) {
    query.equalTo("department", employee.get("department"));
  } else {
    query.equalTo("claimant", user);
  }
});

// A draft is private, even from the manager.
Parse.Cloud.afterFind("Expense", ({ master, user, objects }) =>
  objects.filter((expense) => master || expense.get("status") !== "draft" || expense.get("claimant").id === user.id),
);

Parse.Cloud.define(
  "submitExpense",
  async ({ user, params }) => {
    const { purpose, amount, source } = params;
    if (amount <= 0) refuse("The amount must be above zero.");
    const department = (await employeeOf(user)).get("department");
    const fields = { purpose, amount, source, department, claimant: user.toPointer(), status: "submitted" };
    return new Parse.Object("Expense").save(fields, asMaster);
  },
  {
    requireUser: true,
    fields: { purpose: { type: String, required: true }, amount: { type: Number, required: true } },
  },
);

Parse.Cloud.define(
  "approveExpense",
  async ({ user, params }) => {
    if (!(await employeeOf(user)).get("isManager")) refuse("Only a manager can approve an expense.");
    // Reading as the caller runs the triggers above.
    const expense = await new Parse.Query("Expense").get(params.expenseId, { sessionToken: user.getSessionToken() });
    if (expense.get("claimant").id === user.id) refuse("Nobody can approve their own expense.");
    return expense.save({ status: "approved" }, asMaster);
  },
  { requireUser: true, fields: { expenseId: { type: String, required: true } } },
);
