Parse.Cloud.define('addUp', ({ params, user }) => ({ sum: params.a + params.b, by: user.getUsername() }));

Parse.Cloud.define('spell', ({ params }) => params.at.toISOString());
