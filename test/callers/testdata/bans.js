// Parse Server runs these when it reads a token's user, and that user's roles.
Parse.Cloud.afterFind(Parse.User, (request) => request.objects.filter((user) => !user.get("banned")));
Parse.Cloud.afterFind(Parse.Role, (request) => request.objects.filter((role) => !role.get("suspended")));
