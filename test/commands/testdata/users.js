// Each user's name says what the trigger does to their queries of _User.
Parse.Cloud.beforeFind(Parse.User, (request) => {
  const name = request.user && request.user.get('username');
  if (name === 'hidden') request.query.equalTo('username', 'nobody');
  if (name === 'swapped') return new Parse.Query(Parse.User).equalTo('username', 'plain');
});

Parse.Cloud.afterFind(Parse.User, (request) =>
  request.user && request.user.get('username') === 'dropped' ? [] : request.objects);
