// The app has no ACLs. A trigger keeps each user to the company of their profile.
Parse.Cloud.beforeFind('Ticket', async (request) => {
  if (request.master) return;
  if (!request.user) throw new Parse.Error(119, 'Sign in.');
  const profile = await new Parse.Query('Profile').equalTo('user', request.user).first({ useMasterKey: true });
  request.query.equalTo('company', profile ? profile.get('company') : null);
});

Parse.Cloud.afterFind('Contract', (request) => {
  request.objects.forEach((contract) => contract.set('url', contract.get('url') + '?signed'));
  return request.objects;
});
