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
