// Drafts are kept from clients by a trigger, and not by their ACLs.
Parse.Cloud.beforeFind('Review', (request) => {
  if (!request.master) request.query.equalTo('published', true);
});

Parse.Cloud.afterFind('Author', (request) => {
  if (!request.master) request.objects.forEach((author) => author.set('phone', 'on request'));
  return request.objects;
});

Parse.Cloud.beforeFind('Ledger', (request) => {
  if (!request.master) throw new Parse.Error(119, 'Librarians only.');
});

Parse.Cloud.define('describeCaller', (request) => `${request.user.id} with ${request.user.getSessionToken()}`);

const { define } = Parse.Cloud;

define('renew-loan', require('./loans/renew'), {
  fields: {
    loanId: { type: String, required: true },
    weeks: { type: Number, options: [1, 2, 4], default: 2 },
  },
});

define('whoami', ({ headers }) => ({ hasSession: Boolean(headers.sessiontoken) }));

define('purge', () => 'purged', { requireMaster: true });
